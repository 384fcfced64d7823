package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
)

const database = "bench"

// Autovacuum would run during one leg and not another; settle does its work beforehand.
var serverOptions = fixtures.Options{Settings: map[string]string{
	"autovacuum":      "off",
	"max_connections": "600",
	"shared_buffers":  "512MB",
}}

// A rig owns the servers and the peers. It starts and loads each when a leg first needs it.
type rig struct {
	routerPath string
	poolSize   int

	plain   *fixtures.Server // holds every dataset whole
	cluster *cluster.Cluster // holds them on two targets
	loaded  map[*dataset]bool
	placed  map[*dataset]bool
	peers   []*peer
}

func newRig(routerPath string, poolSize int) *rig {
	return &rig{routerPath: routerPath, poolSize: poolSize, loaded: map[*dataset]bool{}, placed: map[*dataset]bool{}}
}

// direct serves d from one PostgreSQL.
func (r *rig) direct(ctx context.Context, d *dataset) (endpoint, error) {
	if err := r.load(ctx, d); err != nil {
		return endpoint{}, err
	}
	return endpoint{urls: []string{r.plain.URL(database)}}, nil
}

// pooled serves d from one PostgreSQL, through PgBouncer.
func (r *rig) pooled(ctx context.Context, d *dataset) (endpoint, error) {
	if err := r.load(ctx, d); err != nil {
		return endpoint{}, err
	}
	return r.adopt(startPgBouncer(ctx, r.plain, r.poolSize))
}

// routed serves d from two targets, through the router.
func (r *rig) routed(ctx context.Context, d *dataset) (endpoint, error) {
	if err := r.place(ctx, d); err != nil {
		return endpoint{}, err
	}
	return r.adopt(startRouter(ctx, r.routerPath, r.cluster.Home.URL, r.poolSize))
}

// bothTargets serves each part of d straight from its target, which no router could beat.
func (r *rig) bothTargets(ctx context.Context, d *dataset) (endpoint, error) {
	if err := r.place(ctx, d); err != nil {
		return endpoint{}, err
	}
	return endpoint{urls: r.targetURLs()}, nil
}

func (r *rig) adopt(p *peer, err error) (endpoint, error) {
	if err != nil {
		return endpoint{}, err
	}
	r.peers = append(r.peers, p)
	return endpoint{urls: []string{p.url}, peer: p}, nil
}

func (r *rig) load(ctx context.Context, d *dataset) (err error) {
	if r.loaded[d] {
		return nil
	}
	if r.plain == nil {
		if r.plain, err = fixtures.Start(ctx, serverOptions); err != nil {
			return err
		}
		if err := r.plain.CreateDatabase(ctx, database); err != nil {
			return err
		}
	}
	if err := d.load(ctx, r.plain.URL(database)); err != nil {
		return fmt.Errorf("loading the data: %w", err)
	}
	r.loaded[d] = true
	return settle(ctx, r.plain.URL(database))
}

func (r *rig) place(ctx context.Context, d *dataset) (err error) {
	if r.placed[d] {
		return nil
	}
	if r.cluster == nil {
		if err := r.startCluster(ctx); err != nil {
			return err
		}
	}
	if err := d.load(ctx, r.cluster.Home.URL); err != nil {
		return fmt.Errorf("loading the data: %w", err)
	}
	if err := r.withRouter(ctx, func(url string) error { return fixtures.Exec(ctx, url, d.layout) }); err != nil {
		return fmt.Errorf("placing the data: %w", err)
	}
	r.placed[d] = true
	return settle(ctx, r.targetURLs()...)
}

func (r *rig) startCluster(ctx context.Context) (err error) {
	if r.cluster, err = cluster.Start(ctx, database, 2, serverOptions); err != nil {
		return err
	}
	if err := r.cluster.Accept(ctx, "public"); err != nil {
		return err
	}
	return r.withRouter(ctx, func(url string) error {
		if err := r.cluster.AddTargets(ctx, url); err != nil {
			return err
		}
		return fixtures.Exec(ctx, url, "CALL shunt.enable_routing()")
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

func (r *rig) close() (err error) {
	if r.plain != nil {
		err = r.plain.Close()
	}
	if r.cluster != nil {
		err = errors.Join(err, r.cluster.Close())
	}
	return err
}
