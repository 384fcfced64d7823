package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
)

const (
	tablesPerSchema  = 10
	schemasPerCommit = 100
)

// scaleScenarios holds the work on large layouts. Their legs are the router at two sizes, so the ratio is how the cost grows.
func scaleScenarios() []scenario {
	return []scenario{
		{
			name: "wide-tables", title: "many mapped tables, ten to a schema, in ms",
			legs: []leg{withTables(1000), withTables(10_000)},
			tasks: []task{
				{"start-up", startUp},
				{"point read", timed(func(n int) string { return fmt.Sprintf("SELECT v FROM s1.t0 WHERE id = %d", n) })},
				{"first read of a table", timed(func(n int) string {
					return fmt.Sprintf("SELECT v FROM s%d.t%d WHERE id = 1", n%100, n/100%tablesPerSchema)
				})},
				{"ALTER TABLE", timed(func(n int) string { return fmt.Sprintf("ALTER TABLE s0.t0 ADD c%d integer", n) })},
				{"a new table, and its mapping", timed(func(n int) string {
					return fmt.Sprintf("CREATE TABLE new%d (id integer); CALL shunt.add_mapping('public', 'new%[1]d', 't1')", n)
				})},
			},
		},
		{
			name: "wide-targets", title: "one table on many targets, which share two servers, in ms",
			legs: []leg{withTargets(3), withTargets(32)},
			tasks: []task{
				{"start-up", startUp},
				{"point read", timed(func(n int) string { return fmt.Sprintf("SELECT v FROM t WHERE id = %d", n) })},
				{"read from all", timed(func(n int) string {
					return fmt.Sprintf("SELECT count(*) FROM t WHERE id BETWEEN %d AND %[1]d + 100", n)
				})},
				{"IN of 10,000", timed(func(n int) string {
					ids := list(10_000, ", ", func(i int) string { return strconv.Itoa(n + 7*i) })
					return "SELECT count(*) FROM t WHERE id IN (" + ids + ")"
				})},
				{"commit on all", timed(func(int) string { return "UPDATE t SET v = v + 1 WHERE id <= 300" })},
			},
		},
	}
}

func withTables(tables int) leg {
	name := fmt.Sprintf("%d-tables", tables)
	return leg{name, func(r *rig, ctx context.Context, _ *dataset) (*endpoint, error) {
		return r.routedInNewDatabases(ctx, name, 2, func(c *cluster.Cluster, routerURL string) error {
			for first := 0; first < tables/tablesPerSchema; first += schemasPerCommit {
				if err := addSchemas(ctx, c, routerURL, first); err != nil {
					return err
				}
			}
			return nil
		})
	}}
}

// addSchemas creates schemasPerCommit schemas, numbered from first, and maps them to the two targets in turn.
func addSchemas(ctx context.Context, c *cluster.Cluster, routerURL string, first int) error {
	tables := list(tablesPerSchema, " ", func(i int) string {
		return fmt.Sprintf("CREATE TABLE t%d (id integer PRIMARY KEY, v integer)", i)
	})
	var schemas, creations, calls []string
	for n := first; n < first+schemasPerCommit; n++ {
		schemas = append(schemas, fmt.Sprintf("s%d", n))
		creations = append(creations, fmt.Sprintf("CREATE SCHEMA s%d %s", n, tables))
		calls = append(calls, fmt.Sprintf("CALL shunt.add_mapping('s%d', '*', 't%d')", n, n%2+1))
	}
	if err := fixtures.Exec(ctx, c.Home.URL, creations...); err != nil {
		return err
	}
	if err := c.Accept(ctx, schemas...); err != nil {
		return err
	}
	return fixtures.Exec(ctx, routerURL, "BEGIN;"+strings.Join(calls, ";")+";COMMIT")
}

func withTargets(targets int) leg {
	name := fmt.Sprintf("%d-targets", targets)
	return leg{name, func(r *rig, ctx context.Context, _ *dataset) (*endpoint, error) {
		return r.routedInNewDatabases(ctx, name, targets, func(_ *cluster.Cluster, routerURL string) error {
			names := list(targets, ",", func(i int) string { return fmt.Sprintf("t%d", i+1) })
			return fixtures.Exec(ctx, routerURL,
				"CREATE TABLE t (id integer PRIMARY KEY, v integer); INSERT INTO t SELECT g, g FROM generate_series(1, 100000) g",
				"CALL shunt.distribute_table('t', key => 'id', targets => '{"+names+"}')")
		})
	}}
}

// A placer creates tables and places them, through a router that has routing on.
type placer func(c *cluster.Cluster, routerURL string) error

// routedInNewDatabases serves a layout from new databases on the rig's servers, so that no other scenario meets it.
func (r *rig) routedInNewDatabases(ctx context.Context, name string, targets int, place placer) (*endpoint, error) {
	if err := r.startCluster(ctx); err != nil {
		return nil, err
	}
	urls := make([]string, 1+targets)
	for i := range urls {
		server, db := r.cluster.Home.Server, fmt.Sprintf("%s-%d", name, i)
		if i > 0 {
			server = r.cluster.Targets[i%2].Server
		}
		if err := server.CreateDatabase(ctx, db); err != nil {
			return nil, err
		}
		urls[i] = server.URL(db)
	}
	c, err := cluster.New(ctx, urls[0], urls[1:]...)
	if err != nil {
		return nil, err
	}
	e, err := r.servedBy(startRouter(ctx, r.routerPath, c.Home.URL, r.poolSize))
	if err != nil {
		return nil, err
	}
	if err := c.EnableRouting(ctx, e.urls[0]); err != nil {
		return nil, err
	}
	if err := place(c, e.urls[0]); err != nil {
		return nil, err
	}
	return e, settle(ctx, urls...)
}

// timed is a workload of one client's statements, each written from the count of those before it.
func timed(write func(n int) string) workload {
	g := generated{write: func(d *draft) string { return write(d.serial) }, sent: map[*endpoint]int{}}
	return func(ctx context.Context, e *endpoint, _ int) (sample, error) { return g.repeat(ctx, e, nil) }
}

// startUp times a second router of an endpoint's home, until it has let a client in.
func startUp(ctx context.Context, e *endpoint, _ int) (sample, error) {
	start := time.Now()
	second, err := e.peer.another(ctx)
	if err != nil {
		return nil, err
	}
	return sample{latency: milliseconds(time.Since(start))}, second.stop()
}
