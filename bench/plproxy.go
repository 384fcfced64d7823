package main

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/fixtures"
)

const userCount = 100_000

// A partition has its share of the users, and a function as PL/Proxy's users write them: PL/pgSQL, and volatile by default.
const partitionScript = `
	CREATE TABLE users (name text PRIMARY KEY, email text, visits integer);
	INSERT INTO users SELECT 'user' || n, 'user' || n || '@example.com', n
	FROM generate_series(1, %d) n WHERE hashtext('user' || n) & 1 = %d;
	CREATE FUNCTION get_user(i_name text, OUT email text, OUT visits integer) LANGUAGE plpgsql AS $$
	BEGIN
		SELECT u.email, u.visits INTO STRICT email, visits FROM users u WHERE u.name = i_name;
	END $$`

const proxyScript = `
	CREATE EXTENSION plproxy;
	CREATE SCHEMA plproxy;
	CREATE FUNCTION plproxy.get_cluster_version(text) RETURNS integer LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
	CREATE FUNCTION plproxy.get_cluster_config(text, OUT key text, OUT val text) RETURNS SETOF record LANGUAGE plpgsql AS 'BEGIN END';
	CREATE FUNCTION plproxy.get_cluster_partitions(text) RETURNS SETOF text LANGUAGE sql AS $$
		SELECT 'host=127.0.0.1 sslmode=disable dbname=` + database + ` port=' || unnest(ARRAY[%d, %d]) $$;
	CREATE FUNCTION get_user(i_name text, OUT email text, OUT visits integer) LANGUAGE plproxy AS $$
		CLUSTER 'users'; RUN ON hashtext(i_name); $$`

// proxyScenario has the same functions and the same two partitions behind the real extension and behind the router.
func proxyScenario() scenario {
	return scenario{
		name: "plproxy", title: "a PL/Proxy function that runs on hashtext of its argument, 32 clients",
		data: &dataset{},
		tasks: single(pgbench{clients: 32, protocol: "simple",
			script: fmt.Sprintf("\\set n random(1, %d)\nSELECT * FROM get_user('user:n')", userCount)}.run),
		legs: []leg{{"plproxy", (*rig).realProxy}, {"pgshunt", (*rig).routedProxy}}, goal: faster("plproxy", 2),
	}
}

// partitionUsers fills the targets, and returns the script for what stands in front of them.
func (r *rig) partitionUsers(ctx context.Context) (string, error) {
	if err := r.startCluster(ctx); err != nil {
		return "", err
	}
	targets := r.cluster.Targets
	return fmt.Sprintf(proxyScript, targets[0].Server.Port, targets[1].Server.Port), r.once("partitioning the users", nil, func() error {
		for i, target := range targets {
			if err := fixtures.Exec(ctx, target.URL, fmt.Sprintf(partitionScript, userCount, i)); err != nil {
				return err
			}
		}
		return settle(ctx, r.targetURLs()...)
	})
}

func (r *rig) realProxy(ctx context.Context, _ *dataset) (*endpoint, error) {
	script, err := r.partitionUsers(ctx)
	if err != nil {
		return nil, err
	}
	opts := r.servers
	opts.Installation = fixtures.WithPLProxy
	if r.proxy, err = fixtures.Start(ctx, opts); err != nil {
		return nil, err
	}
	url := r.proxy.URL("postgres")
	return &endpoint{urls: []string{url}}, fixtures.Exec(ctx, url, script)
}

func (r *rig) routedProxy(ctx context.Context, _ *dataset) (*endpoint, error) {
	script, err := r.partitionUsers(ctx)
	if err == nil {
		err = r.withRouter(ctx, func(url string) error { return fixtures.Exec(ctx, url, script) })
	}
	if err != nil {
		return nil, err
	}
	return r.servedBy(startRouter(ctx, r.routerPath, r.cluster.Home.URL, r.poolSize))
}
