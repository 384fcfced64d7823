package replica

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A candidate is a replica as shunt.new_replicas gives it.
type candidate struct {
	Target, Conninfo string
	// Primary is the target's conninfo, if that is new too.
	Primary string
}

// Admit checks the replicas that home's open transaction has added, which cannot commit otherwise.
func (f *Fleet) Admit(ctx context.Context, home *pgconn.PgConn) error {
	uncanceled := context.WithoutCancel(ctx) // a context that ends would close home's connection
	candidates, err := query.Value[[]candidate](uncanceled, home, "SELECT shunt.new_replicas()")
	if err != nil {
		return err
	}
	for _, c := range candidates {
		address, err := f.verify(ctx, c)
		if err == nil {
			err = query.Exec(uncanceled, home, "SELECT shunt.admit_replica($1, $2, $3)", c.Target, c.Conninfo, address)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verify requires a candidate to be a running standby of its target's database, and returns its address.
func (f *Fleet) verify(ctx context.Context, c candidate) (address string, err error) {
	config, err := parseReplica(c.Conninfo)
	if err != nil {
		return "", err
	}
	standby, err := connectReplica(ctx, c.Target, config)
	if err != nil {
		return "", err
	}
	defer standby.close()
	primary, err := f.connectPrimary(ctx, c)
	if err != nil {
		return "", err
	}
	defer primary.close()
	refuse := func(fault, hint string) error {
		return sqlerr.New(pgerrcode.InvalidParameterValue, fmt.Sprintf("the replica of target %q %s", c.Target, fault), hint)
	}
	const physical = "Give the address of a physical standby of the target's server."
	switch {
	case !standby.Standby:
		return "", refuse("is not a standby", physical)
	case standby.System != primary.System:
		return "", refuse("is a standby of another server", physical)
	case standby.Database != primary.Database:
		fault := fmt.Sprintf("names database %q, and the target is %q", standby.Database, primary.Database)
		return "", refuse(fault, "Give it the target's dbname.")
	}
	return endpoint.Address(config), nil
}

func (f *Fleet) connectPrimary(ctx context.Context, c candidate) (*pollConn, error) {
	layout, err := f.watcher.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	for _, target := range layout.Targets {
		if target.Name == c.Target && c.Primary == "" {
			return connect(ctx, c.Target, target.Config, sampleSQL)
		}
	}
	config, err := housekeeping.ParseConninfo(fmt.Sprintf("target %q", c.Target), c.Primary)
	if err != nil {
		return nil, err
	}
	return connect(ctx, c.Target, config, sampleSQL)
}

// parseReplica refuses several hosts, since each has a lag and a weight of its own.
func parseReplica(conninfo string) (*pgconn.Config, error) {
	config, err := housekeeping.ParseConninfo("a replica", conninfo)
	if err == nil && endpoint.SeveralHosts(config) {
		return nil, sqlerr.New(pgerrcode.InvalidParameterValue, "a replica's conninfo names several hosts",
			"Add each as a replica of its own.")
	}
	return config, err
}
