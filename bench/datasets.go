package main

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/tpch"
)

// A dataset is loaded whole for each way of holding it, and then divided if that way calls for it.
type dataset struct {
	load    func(ctx context.Context, url string) error
	schemas []string      // that the targets must accept, besides public
	layout  string        // runs through the router
	foreign foreignLayout // needed only with a postgres_fdw leg
}

func (d *dataset) loadSettled(ctx context.Context, url string) error {
	if err := d.load(ctx, url); err != nil {
		return err
	}
	return settle(ctx, url)
}

func script(sql string) func(context.Context, string) error {
	return func(ctx context.Context, url string) error { return fixtures.Exec(ctx, url, sql) }
}

func pgbenchTables(scale int) func(context.Context, string) error {
	return func(ctx context.Context, url string) error {
		_, err := runPgbench(ctx, "", "--initialize", "--quiet", fmt.Sprint("--scale=", scale), url)
		return err
	}
}

var accounts = &dataset{
	load:   pgbenchTables(10),
	layout: "CALL shunt.distribute_table('pgbench_accounts', key => 'aid', targets => '{t1,t2}')",
}

// bank has the tables of accounts, so the two cannot share a rig.
var bank = &dataset{
	load: accounts.load,
	layout: accounts.layout + `;
		CALL shunt.distribute_table('pgbench_history', key => 'aid', colocate_with => 'pgbench_accounts');
		CALL shunt.distribute_table('pgbench_tellers', key => 'tid', targets => '{t1,t2}');
		CALL shunt.distribute_table('pgbench_branches', key => 'bid', targets => '{t1,t2}')`,
}

const (
	readingCount    = 2_000_000
	readingsTable   = "CREATE TABLE readings (id bigint, ts timestamptz NOT NULL, value integer, note text);"
	readingsIndexes = "ALTER TABLE readings ADD PRIMARY KEY (id); CREATE INDEX ON readings (ts);"
)

var readings = &dataset{
	load: script(readingsTable + fmt.Sprintf(`
		INSERT INTO readings
		SELECT g, timestamptz '2026-01-01' + g * interval '1 second', g %% 1000, md5(g::text)
		FROM generate_series(1, %d) g;`, readingCount) + readingsIndexes),
	layout:  "CALL shunt.distribute_table('readings', key => 'id', targets => '{t1,t2}')",
	foreign: foreignLayout{readingsTable, readingsIndexes, map[string]string{"readings": "id"}},
}

var imports = &dataset{
	load:   script("CREATE TABLE imports (id bigint PRIMARY KEY, ts timestamptz NOT NULL, value integer, note text)"),
	layout: "CALL shunt.distribute_table('imports', key => 'id', targets => '{t1,t2}')",
}

func tpchData(scale float64) *dataset {
	return &dataset{
		load:    script(tpch.Load(scale)),
		layout:  tpch.Layout,
		foreign: foreignLayout{tpch.Tables, tpch.Indexes, map[string]string{"orders": "o_orderkey", "lineitem": "l_orderkey"}},
	}
}
