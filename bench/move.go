package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
)

const (
	moveTime     metric = "s"
	longestWrite metric = "longest write ms"
)

// manyAccounts has 2 million accounts. Its scenarios place them.
var manyAccounts = &dataset{
	load:   pgbenchTables(20),
	layout: "CALL shunt.add_mapping('public', 'pgbench_accounts', 't1')",
}

// A move takes the accounts from one target to the other.
type move struct {
	// place runs first, under a hold and without load. where gives the target that has the rows, and call takes the other.
	place, where, call string
}

func moveScenarios() []scenario {
	table := move{
		place: "CALL shunt.move_table('pgbench_accounts', 't1')",
		where: "SELECT target FROM shunt.mappings",
		call:  "CALL shunt.move_table('pgbench_accounts', '%s')",
	}
	// Each target keeps one account, so that the rows leave a table that is in use and join another.
	partition := move{
		place: "CALL shunt.distribute_table('pgbench_accounts', method => 'range', key => 'aid', bounds => '{2,2000000}', targets => '{t1,t1,t2}')",
		where: "SELECT target FROM shunt.partitions WHERE partition = 1",
		call:  "CALL shunt.move_partition('pgbench_accounts', 1, '%s')",
	}
	return []scenario{
		table.scenario("move-table", "move_table of 2 million rows, under pgbench's default script with 8 clients"),
		partition.scenario("move-partition", "move_partition of 2 million rows, under pgbench's default script with 8 clients"),
	}
}

func (m move) scenario(name, title string) scenario {
	return scenario{
		name: name, title: title, data: manyAccounts, wal: decodable, tasks: single(underLoad),
		legs: []leg{m.leg("piped-copy", pipeCopy), m.leg("pgshunt", m.throughRouter)},
		goal: goal{metric: moveTime, against: "piped-copy", ratio: 2, atMost: true},
	}
}

// A carrier takes the accounts from one target to another.
type carrier func(ctx context.Context, routerURL string, from, to cluster.Database) error

func (m move) leg(name string, carry carrier) leg {
	return leg{name, func(r *rig, ctx context.Context, d *dataset) (*endpoint, error) {
		e, err := r.routed(ctx, d)
		if err != nil {
			return nil, err
		}
		e.prepareMove = func(ctx context.Context) (func() error, error) { return m.prepare(ctx, r, e, carry) }
		return e, r.once(m.place, d, func() error { return fixtures.Exec(ctx, e.urls[0], nobodyWrites, m.place) })
	}}
}

// prepare finds where the accounts are, gives the other target an empty table for a piped copy, and returns the work to time.
func (m move) prepare(ctx context.Context, r *rig, e *endpoint, carry carrier) (func() error, error) {
	conn, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	found := conn.ExecParams(ctx, m.where, nil, nil, nil, nil).Read()
	if found.Err != nil {
		return nil, found.Err
	}
	from, to := r.cluster.Targets[0], r.cluster.Targets[1]
	if string(found.Rows[0][0]) == to.Name {
		from, to = to, from
	}
	err = fixtures.Exec(ctx, to.URL, `DROP TABLE IF EXISTS piped;
		CREATE TABLE piped (aid integer PRIMARY KEY, bid integer, abalance integer, filler character(84))`)
	if err != nil {
		return nil, err
	}
	return func() error { return carry(ctx, e.urls[0], from, to) }, settle(ctx, from.URL, to.URL, r.cluster.Home.URL)
}

func (m move) throughRouter(ctx context.Context, routerURL string, _, to cluster.Database) error {
	return fixtures.Exec(ctx, routerURL, fmt.Sprintf(m.call, to.Name))
}

func pipeCopy(ctx context.Context, _ string, from, to cluster.Database) error {
	psql, err := fixtures.Binary("psql")
	if err != nil {
		return err
	}
	const pipe = `"$0" -X "$1" -c 'COPY pgbench_accounts TO STDOUT' | "$0" -X "$2" -c 'COPY piped FROM STDIN'`
	if out, err := exec.CommandContext(ctx, "sh", "-c", pipe, psql, from.URL, to.URL).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// underLoad is a workload that times an endpoint's move while pgbench writes through it. No transaction may fail.
func underLoad(ctx context.Context, e *endpoint, _ int) (sample, error) {
	carry, err := e.prepareMove(ctx)
	if err != nil {
		return nil, err
	}
	path, err := fixtures.Binary("pgbench")
	if err != nil {
		return nil, err
	}
	logs, err := os.MkdirTemp("", "pgshunt-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(logs) //nolint:errcheck // nothing depends on it

	var out bytes.Buffer
	load := exec.CommandContext(ctx, path, "--no-vacuum", "--client=8", "--time=3600", "--log",
		"--log-prefix="+filepath.Join(logs, "log"), e.urls[0])
	load.Stdout, load.Stderr = &out, &out
	if err := load.Start(); err != nil {
		return nil, err
	}
	time.Sleep(500 * time.Millisecond) // for its clients to log in
	start := time.Now()
	err = carry()
	took := time.Since(start)
	_ = load.Process.Signal(syscall.SIGALRM) // as when its time is up; Wait says if it had ended before
	if ended := load.Wait(); ended != nil || !strings.Contains(out.String(), "number of failed transactions: 0 ") {
		return nil, errors.Join(err, fmt.Errorf("%w: a transaction failed:\n%s", errWrong, &out))
	} else if err != nil {
		return nil, err
	}
	latencies, err := readLatencies(logs)
	if err != nil {
		return nil, err
	}
	return e.withPeakMemory(sample{moveTime: took.Seconds(), longestWrite: slices.Max(latencies)})
}
