package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// sysbench is a workload of one of sysbench's scripts, on one table.
type sysbench struct {
	script   string
	clients  int
	prepared bool
}

var sysbenchTable = &dataset{
	load: func(ctx context.Context, url string) error {
		_, err := runSysbench(ctx, url, "oltp_read_write", "prepare")
		return err
	},
	layout: "CALL shunt.distribute_table('sbtest1', key => 'id', targets => '{t1,t2}')",
}

var sysbenchRate = regexp.MustCompile(`transactions: +\d+ +\(([\d.]+) per sec`)

func (s sysbench) run(ctx context.Context, e *endpoint, seconds int) (sample, error) {
	mode := "disable"
	if s.prepared {
		mode = "auto"
	}
	out, err := runSysbench(ctx, e.urls[0], s.script, "--db-ps-mode="+mode, "--rand-type=uniform",
		fmt.Sprint("--threads=", s.clients), fmt.Sprint("--time=", seconds), "run")
	if err != nil {
		return nil, err
	}
	match := sysbenchRate.FindSubmatch(out)
	if match == nil {
		return nil, fmt.Errorf("sysbench printed no rate:\n%s", out)
	}
	rate, err := strconv.ParseFloat(string(match[1]), 64)
	return sample{throughput: rate}, err
}

func runSysbench(ctx context.Context, url string, args ...string) ([]byte, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "sysbench", append([]string{
		"--db-driver=pgsql", "--table-size=500000", "--pgsql-host=" + config.Host, fmt.Sprint("--pgsql-port=", config.Port),
		"--pgsql-user=" + config.User, "--pgsql-db=" + config.Database,
	}, args...)...)
	cmd.Env = append(cmd.Environ(), "PGSSLMODE=disable")
	out, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("sysbench: %w\n%s", err, out)
	}
	return out, nil
}

func sysbenchScenarios() (all []scenario) {
	for _, script := range []string{"point_select", "read_only", "update_index", "read_write"} {
		work := sysbench{script: "oltp_" + script, clients: 16}
		all = append(all, scenario{
			name: "sysbench-" + script, title: fmt.Sprintf("sysbench %s, %d clients, as simple queries", work.script, work.clients),
			data: sysbenchTable, tasks: single(work.run), legs: []leg{direct, pgbouncer, pgshunt},
		})
		work.prepared = true
		all = append(all, scenario{
			name: "sysbench-" + script + "-prepared", title: "the same, prepared",
			data: sysbenchTable, tasks: single(work.run), legs: []leg{direct, pgshunt},
		})
	}
	return all
}
