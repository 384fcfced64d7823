package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
)

const database = "bench"

// A walMode says how all of a rig's servers write their WAL. synchronous_commit is always on.
type walMode uint8

const (
	volatile   walMode = iota // without fsync, which loads sooner and makes no difference to reads
	durable                   // with fsync
	decodable                 // and with wal_level = logical
	replicated                // without fsync, and streamed to standbys
)

// A rig owns the servers and the peers. It starts and loads each when a leg first needs it.
type rig struct {
	routerPath string
	poolSize   int
	servers    fixtures.Options

	plain    *fixtures.Server // holds every dataset whole
	cluster  *cluster.Cluster // holds them on two targets
	proxy    *fixtures.Server // has the real PL/Proxy
	standbys []*fixtures.Server
	done     map[step]error
	peers    []*peer
}

// A step is a piece of set-up that legs share.
type step struct {
	name string
	data *dataset // nil if it serves them all
}

func newRig(opts options, wal walMode) *rig {
	servers := fixtures.Options{Settings: map[string]string{
		// Autovacuum and checkpoints would run during one leg and not another; settle does their work beforehand.
		"autovacuum":         "off",
		"checkpoint_timeout": "1h",
		"max_wal_size":       "4GB",
		"fsync":              strconv.FormatBool(wal == durable || wal == decodable),
		"max_connections":    "600",
		"shared_buffers":     "512MB",
	}}
	if wal == decodable {
		servers.Settings["wal_level"] = "logical"
	}
	return &rig{routerPath: opts.router, poolSize: opts.poolSize, servers: servers, done: map[step]error{}}
}

// direct serves d from one PostgreSQL.
func (r *rig) direct(ctx context.Context, d *dataset) (*endpoint, error) {
	if err := r.load(ctx, d); err != nil {
		return nil, err
	}
	return &endpoint{urls: []string{r.plain.URL(database)}}, nil
}

// pooled serves d from one PostgreSQL, through PgBouncer with a pool of a size, or of the router's if that is zero.
func (r *rig) pooled(ctx context.Context, d *dataset, poolSize int) (*endpoint, error) {
	if err := r.load(ctx, d); err != nil {
		return nil, err
	}
	return r.servedBy(startPgBouncer(ctx, r.plain, cmp.Or(poolSize, r.poolSize)))
}

// routed serves d from two targets, through the router.
func (r *rig) routed(ctx context.Context, d *dataset) (*endpoint, error) {
	if err := r.place(ctx, d); err != nil {
		return nil, err
	}
	return r.servedBy(startRouter(ctx, r.routerPath, r.cluster.Home.URL, r.poolSize))
}

// bothTargets serves each part of d straight from its target, which no router could beat.
func (r *rig) bothTargets(ctx context.Context, d *dataset) (*endpoint, error) {
	if err := r.place(ctx, d); err != nil {
		return nil, err
	}
	return &endpoint{urls: r.targetURLs()}, nil
}

// federated serves d from the targets' servers, through postgres_fdw.
func (r *rig) federated(ctx context.Context, d *dataset) (*endpoint, error) {
	if err := r.startCluster(ctx); err != nil {
		return nil, err
	}
	if err := r.once("setting up postgres_fdw", nil, func() error { return federate(ctx, r.cluster) }); err != nil {
		return nil, err
	}
	if err := r.once("spreading the data", d, func() error { return loadShards(ctx, r.cluster, d) }); err != nil {
		return nil, err
	}
	return &endpoint{urls: []string{fdwURL(r.cluster.Home)}}, nil
}

// servedBy returns the endpoint of a peer that has just been started, which runs until stopPeers.
func (r *rig) servedBy(p *peer, err error) (*endpoint, error) {
	if err != nil {
		return nil, err
	}
	r.peers = append(r.peers, p)
	return &endpoint{urls: []string{p.url}, peer: p}, nil
}

// once takes a step the first time that it is asked to. A failure stands, since it may have left work half done.
func (r *rig) once(name string, d *dataset, take func() error) error {
	s := step{name, d}
	if _, taken := r.done[s]; !taken {
		r.done[s] = take()
	}
	if err := r.done[s]; err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (r *rig) load(ctx context.Context, d *dataset) error {
	err := r.once("starting PostgreSQL", nil, func() (err error) {
		if r.plain, err = fixtures.Start(ctx, r.servers); err != nil {
			return err
		}
		return r.plain.CreateDatabase(ctx, database)
	})
	if err != nil {
		return err
	}
	return r.once("loading the data", d, func() error { return d.loadSettled(ctx, r.plain.URL(database)) })
}

// nobodyWrites lets tables of any size be placed whatever the servers' wal_level.
const nobodyWrites = "SET shunt.short_hold_limit = '1TB'"

func (r *rig) place(ctx context.Context, d *dataset) error {
	if err := r.startCluster(ctx); err != nil {
		return err
	}
	err := r.once("enabling routing", nil, func() error {
		return r.withRouter(ctx, func(url string) error { return r.cluster.EnableRouting(ctx, url) })
	})
	if err != nil {
		return err
	}
	return r.once("placing the data", d, func() error {
		if err := d.load(ctx, r.cluster.Home.URL); err != nil {
			return err
		}
		if err := r.cluster.Accept(ctx, d.schemas...); err != nil {
			return err
		}
		if err := r.withRouter(ctx, func(url string) error { return fixtures.Exec(ctx, url, nobodyWrites, d.layout) }); err != nil {
			return err
		}
		return settle(ctx, append(r.targetURLs(), r.cluster.Home.URL)...)
	})
}

func (r *rig) startCluster(ctx context.Context) error {
	return r.once("starting the cluster", nil, func() (err error) {
		r.cluster, err = cluster.Start(ctx, database, 2, r.servers)
		return err
	})
}

// withRouter lends setUp a router of its own, so that set-up counts towards no leg's memory.
func (r *rig) withRouter(ctx context.Context, setUp func(url string) error) error {
	router, err := startRouter(ctx, r.routerPath, r.cluster.Home.URL, r.poolSize)
	if err != nil {
		return err
	}
	return errors.Join(setUp(router.url), router.stop())
}

func (r *rig) targetURLs() []string {
	var urls []string
	for _, target := range r.cluster.Targets {
		urls = append(urls, target.URL)
	}
	return urls
}

// settle does the background work that follows a load.
func settle(ctx context.Context, urls ...string) error {
	for _, url := range urls {
		if err := fixtures.Exec(ctx, url, "VACUUM (ANALYZE, FREEZE)", "CHECKPOINT"); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) stopPeers() (err error) {
	for _, p := range r.peers {
		err = errors.Join(err, p.stop())
	}
	r.peers = nil
	return err
}

func (r *rig) close() error {
	err := r.stopPeers()
	if r.plain != nil {
		err = errors.Join(err, r.plain.Close())
	}
	if r.proxy != nil {
		err = errors.Join(err, r.proxy.Close())
	}
	for _, standby := range r.standbys {
		err = errors.Join(err, standby.Close())
	}
	if r.cluster != nil {
		err = errors.Join(err, r.cluster.Close())
	}
	return err
}
