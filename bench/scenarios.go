package main

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/fixtures"
)

var (
	direct      = leg{"direct", (*rig).direct}
	pgbouncer   = leg{"pgbouncer", (*rig).pooled}
	bothTargets = leg{"both-targets", (*rig).bothTargets}
	pgshunt     = leg{"pgshunt", (*rig).routed}
)

var scenarios = []scenario{
	{
		name: "select", title: "pgbench -S, 64 clients",
		data: accounts, work: pgbench{clients: 64, protocol: "simple"}.run,
		legs: []leg{direct, pgbouncer, pgshunt},
	},
	{
		name: "select-extended", title: "pgbench -S -M extended, 64 clients",
		data: accounts, work: pgbench{clients: 64, protocol: "extended"}.run,
		legs: []leg{direct, pgbouncer, pgshunt},
	},
	{
		name: "select-prepared", title: "pgbench -S -M prepared, 64 clients",
		data: accounts, work: pgbench{clients: 64, protocol: "prepared"}.run,
		legs: []leg{direct, pgshunt}, // before 1.21, PgBouncer cannot pool prepared statements
	},
	{
		name: "select-alone", title: "pgbench -S, 1 client",
		data: accounts, work: pgbench{clients: 1, protocol: "simple"}.run,
		legs: []leg{direct, pgbouncer, pgshunt},
	},
	{
		name: "stream", title: "2 million rows, unordered",
		data: readings, work: stream{sql: "SELECT * FROM readings", rows: readingCount}.run,
		legs: []leg{direct, bothTargets, pgshunt},
	},
	{
		name: "stream-ordered", title: "2 million rows, ordered by an indexed column",
		data: readings, work: stream{sql: "SELECT * FROM readings ORDER BY ts", rows: readingCount}.run,
		legs: []leg{direct, bothTargets, pgshunt},
	},
	{
		name: "top", title: "indexed ORDER BY ts LIMIT 10 OFFSET 100, 8 clients",
		data: readings,
		work: pgbench{clients: 8, protocol: "simple", script: "SELECT * FROM readings ORDER BY ts LIMIT 10 OFFSET 100"}.run,
		legs: []leg{direct, pgshunt},
	},
}

// A dataset is loaded twice: into one plain PostgreSQL, and into home, from where it is placed.
type dataset struct {
	load   func(ctx context.Context, url string) error
	layout string // runs through the router
}

var accounts = &dataset{
	load: func(ctx context.Context, url string) error {
		_, err := runPgbench(ctx, "", "--initialize", "--quiet", "--scale=10", url)
		return err
	},
	layout: "CALL shunt.distribute_table('pgbench_accounts', key => 'aid', targets => '{t1,t2}')",
}

const readingCount = 2_000_000

var readings = &dataset{
	load: func(ctx context.Context, url string) error {
		return fixtures.Exec(ctx, url, fmt.Sprintf(`
			CREATE TABLE readings (id bigint, ts timestamptz NOT NULL, value integer, note text);
			INSERT INTO readings
			SELECT g, timestamptz '2026-01-01' + g * interval '1 second', g %% 1000, md5(g::text)
			FROM generate_series(1, %d) g;
			ALTER TABLE readings ADD PRIMARY KEY (id);
			CREATE INDEX ON readings (ts)`, readingCount))
	},
	layout: "CALL shunt.distribute_table('readings', key => 'id', targets => '{t1,t2}')",
}
