package main

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/quote"
)

// offloadedName is the application_name for which offload is on.
const offloadedName = "offloaded"

// offloadScenarios measure what it costs to send reads to replicas. On one machine, replicas add no capacity.
func offloadScenarios() []scenario {
	pointReads := func(name string, clients int) scenario {
		return scenario{
			name: name, title: fmt.Sprintf("pgbench -S with a replica of each target, clients: %d", clients),
			data: accounts, wal: replicated, tasks: single(pgbench{clients: clients, protocol: "simple", builtin: "select-only"}.run),
			legs: []leg{{"primaries", (*rig).routed}, {"replicas", (*rig).offloaded}},
		}
	}
	return []scenario{pointReads("offload", 64), pointReads("offload-alone", 1)}
}

// offloaded serves d from a replica of each target, through the router.
func (r *rig) offloaded(ctx context.Context, d *dataset) (*endpoint, error) {
	e, err := r.routed(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := r.once("adding replicas", nil, func() error { return r.addReplicas(ctx, e.urls[0]) }); err != nil {
		return nil, err
	}
	e.urls[0] += "&application_name=" + offloadedName
	return e, nil
}

func (r *rig) addReplicas(ctx context.Context, routerURL string) error {
	for _, target := range r.cluster.Targets {
		standby, err := target.Server.StartStandby(ctx, r.servers.Settings)
		if err != nil {
			return err
		}
		r.standbys = append(r.standbys, standby)
		call := fmt.Sprintf("CALL shunt.add_replica(%s, %s)", quote.Literal(target.Name), quote.Literal(standby.URL(database)))
		if err := fixtures.Exec(ctx, routerURL, call); err != nil {
			return err
		}
	}
	return fixtures.Exec(ctx, routerURL, "CALL shunt.enable_read_only_offload("+quote.Literal(offloadedName)+")")
}
