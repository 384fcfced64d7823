package main

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/fixtures/tpch"
)

var (
	direct      = leg{"direct", (*rig).direct}
	pgbouncer   = leg{"pgbouncer", (*rig).pooled}
	postgresFDW = leg{"postgres_fdw", (*rig).federated}
	bothTargets = leg{"both-targets", (*rig).bothTargets}
	pgshunt     = leg{"pgshunt", (*rig).routed}
)

func scenarios(opts options) ([]scenario, error) {
	queries, err := tpchTasks(opts)
	if err != nil {
		return nil, err
	}
	return []scenario{
		{
			name: "select", title: "pgbench -S, 64 clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "simple", builtin: "select-only"}.run),
			legs: []leg{direct, pgbouncer, pgshunt},
		},
		{
			name: "select-extended", title: "pgbench -S -M extended, 64 clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "extended", builtin: "select-only"}.run),
			legs: []leg{direct, pgbouncer, pgshunt},
		},
		{
			name: "select-prepared", title: "pgbench -S -M prepared, 64 clients",
			data: accounts, tasks: single(pgbench{clients: 64, protocol: "prepared", builtin: "select-only"}.run),
			legs: []leg{direct, pgshunt}, // before 1.21, PgBouncer cannot pool prepared statements
		},
		{
			name: "select-alone", title: "pgbench -S, 1 client",
			data: accounts, tasks: single(pgbench{clients: 1, protocol: "simple", builtin: "select-only"}.run),
			legs: []leg{direct, pgbouncer, pgshunt},
		},
		{
			name: "stream", title: "2 million rows, unordered",
			data: readings, tasks: single(stream{sql: "SELECT * FROM readings", rows: readingCount}.run),
			legs: []leg{direct, bothTargets, pgshunt},
		},
		{
			name: "stream-ordered", title: "2 million rows, ordered by an indexed column",
			data: readings, tasks: single(stream{sql: "SELECT * FROM readings ORDER BY ts", rows: readingCount}.run),
			legs: []leg{direct, bothTargets, pgshunt},
		},
		{
			name: "top", title: "indexed ORDER BY ts LIMIT 10 OFFSET 100, 8 clients",
			data: readings,
			tasks: single(pgbench{clients: 8, protocol: "simple",
				script: "SELECT * FROM readings ORDER BY ts LIMIT 10 OFFSET 100"}.run),
			legs: []leg{direct, pgshunt},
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
			data: bank, durability: durable, tasks: single(pgbench{clients: 8, protocol: "simple", builtin: "tpcb-like"}.run),
			legs: []leg{direct, pgshunt},
		},
		{
			name: "copy", title: "COPY FROM of a million rows into a table with a primary key, with fsync",
			data: imports, durability: durable, tasks: single(copyIn),
			legs: []leg{direct, pgshunt},
		},
	}, nil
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
