package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/fixtures/tpch"
)

var (
	direct      = leg{"direct", (*rig).direct}
	pgbouncer   = pgbouncerWith("pgbouncer", 0)
	postgresFDW = leg{"postgres_fdw", (*rig).federated}
	bothTargets = leg{"both-targets", (*rig).bothTargets}
	pgshunt     = leg{"pgshunt", (*rig).routed}
)

func pgbouncerWith(name string, poolSize int) leg {
	return leg{name, func(r *rig, ctx context.Context, d *dataset) (*endpoint, error) { return r.pooled(ctx, d, poolSize) }}
}

// againstPools returns legs that let PgBouncer have its best pool size.
func againstPools(first ...leg) []leg {
	for _, size := range []int{4, 10, 20, 50} {
		first = append(first, pgbouncerWith(fmt.Sprint("pgbouncer-", size), size))
	}
	return append(first, pgshunt)
}

func faster(than string, ratio float64) goal {
	return goal{metric: throughput, against: than, ratio: ratio}
}

func scenarios(opts options) ([]scenario, error) {
	queries, err := tpchTasks(opts)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]scenario{
		{
			name: "select", title: "pgbench -S, 64 clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "simple", builtin: "select-only"}.run),
			legs: againstPools(direct), goal: faster("pgbouncer", 2),
		},
		{
			name: "select-512", title: "pgbench -S, 512 clients",
			data: accounts, tasks: single(pgbench{clients: 512, protocol: "simple", builtin: "select-only"}.run),
			legs: againstPools(), goal: faster("pgbouncer", 2),
		},
		{
			name: "select-tls", title: "pgbench -S, 64 clients, with TLS to the clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "simple", builtin: "select-only", tls: true}.run),
			legs: []leg{pgbouncer, pgshunt}, goal: faster("pgbouncer", 2),
		},
		{
			name: "select-extended-tls", title: "pgbench -S -M extended, 64 clients, with TLS to the clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "extended", builtin: "select-only", tls: true}.run),
			legs: []leg{pgbouncer, pgshunt}, goal: faster("pgbouncer", 2),
		},
		{
			name: "select-extended", title: "pgbench -S -M extended, 64 clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "extended", builtin: "select-only"}.run),
			legs: []leg{direct, pgbouncer, pgshunt}, goal: faster("pgbouncer", 2),
		},
		{
			name: "select-prepared", title: "pgbench -S -M prepared, 64 clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "prepared", builtin: "select-only"}.run),
			legs: []leg{direct, pgshunt}, goal: faster("direct", 1), // before 1.21, PgBouncer cannot pool prepared statements
		},
		{
			name: "select-alone", title: "pgbench -S, 1 client",
			data: accounts, tasks: single(pgbench{clients: 1, protocol: "simple", builtin: "select-only"}.run),
			legs: []leg{direct, pgbouncer, pgshunt}, goal: faster("pgbouncer", 1),
		},
		{
			name: "tenants", title: "transactions of three statements on one of 1,000 schemas, 32 clients",
			data: tenants, tasks: single(pgbench{clients: 32, protocol: "simple", script: tenantScript("", "tenant:t.")}.run),
			warmUp: 15, legs: []leg{pgbouncer, pgshunt}, goal: faster("pgbouncer", 1),
		},
		{
			name: "tenants-path", title: "the same, with the schema chosen by SET LOCAL search_path",
			data: tenants, tasks: single(pgbench{clients: 32, protocol: "simple", script: tenantScript("SET LOCAL search_path = tenant:t;", "")}.run),
			warmUp: 15, legs: []leg{pgbouncer, pgshunt}, goal: faster("pgbouncer", 1),
		},
		{
			name: "idle", title: "5,000 clients that have each run a query",
			data: accounts, tasks: single(idle{5000}.run),
			legs: []leg{pgbouncer, pgshunt},
		},
		proxyScenario(),
		{
			name: "stream", title: "2 million rows, unordered",
			data: readings, tasks: single(stream{sql: "SELECT * FROM readings", rows: readingCount}.run),
			legs: []leg{direct, bothTargets, pgshunt}, goal: goal{metric: lastRow, against: "both-targets", ratio: 1.5, atMost: true},
		},
		{
			name: "stream-ordered", title: "2 million rows, ordered by an indexed column",
			data: readings, tasks: single(stream{sql: "SELECT * FROM readings ORDER BY ts", rows: readingCount}.run),
			legs: []leg{direct, bothTargets, pgshunt}, goal: goal{metric: lastRow, against: "both-targets", ratio: 1.5, atMost: true},
		},
		{
			name: "top", title: "indexed ORDER BY ts LIMIT 10 OFFSET 100, 8 clients",
			data: readings,
			tasks: single(pgbench{clients: 8, protocol: "simple",
				script: "SELECT * FROM readings ORDER BY ts LIMIT 10 OFFSET 100"}.run),
			legs: []leg{direct, pgshunt}, goal: faster("direct", 0.25),
		},
		{
			name: "group", title: "count, sum and avg of 2 million rows, in 10 groups that are not by the key",
			data: readings,
			tasks: single(checked(opts.limit,
				"SELECT value % 10 AS digit, count(*), sum(value), avg(value) FROM readings GROUP BY 1 ORDER BY 1")),
			legs: []leg{direct, postgresFDW, pgshunt},
		},
		{
			name: "cursor", title: "BEGIN, DECLARE over 2 million rows in key order, FETCH 10, COMMIT",
			data: readings,
			tasks: single(checked(opts.limit,
				"BEGIN", "DECLARE c CURSOR FOR SELECT * FROM readings ORDER BY id", "FETCH 10 FROM c", "COMMIT")),
			legs: []leg{direct, postgresFDW, pgshunt},
		},
		{
			name: "tpch", title: fmt.Sprintf("TPC-H's queries at scale %v, in ms (not audited TPC results)", opts.scale),
			data: tpchData(opts.scale), tasks: queries,
			legs: []leg{direct, postgresFDW, pgshunt},
		},
		{
			name: "write", title: "pgbench's default script, 8 clients, each table by its own key, with fsync",
			data: bank, wal: durable, tasks: single(pgbench{clients: 8, protocol: "simple", builtin: "tpcb-like"}.run),
			legs: []leg{direct, pgshunt}, goal: faster("direct", 0.4),
		},
		{
			name: "copy", title: "COPY FROM of a million rows into a table with a primary key, with fsync",
			data: imports, wal: durable, tasks: single(copyIn),
			legs: []leg{direct, pgshunt},
		},
	}, sysbenchScenarios(), wideScenarios(), scaleScenarios(), moveScenarios(), offloadScenarios()), nil
}

func tpchTasks(opts options) ([]task, error) {
	queries, err := tpch.Queries(opts.scale)
	if err != nil {
		return nil, err
	}
	var all, chosen []task
	for _, q := range queries {
		all = append(all, task{q.Name, checked(opts.limit, q.Statements[0].SQL)})
	}
	if len(opts.queries) == 0 {
		return all, nil
	}
	for _, number := range opts.queries {
		i := slices.IndexFunc(all, func(t task) bool { return t.name == "Q"+number })
		if i < 0 {
			return nil, fmt.Errorf("-queries: %q is not a number from 1 to %d", number, len(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
