package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/pgshunt/pgshunt/fixtures"
)

const (
	throughput  metric = "tps"
	tailLatency metric = "p99 ms"
)

// pgbench is a workload of clients that repeat a script.
type pgbench struct {
	clients  int
	protocol string
	builtin  string // the name of one of pgbench's own scripts
	script   string // used instead, unless empty
}

func (p pgbench) run(ctx context.Context, e *endpoint, seconds int) (sample, error) {
	logs, err := os.MkdirTemp("", "pgshunt-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(logs) //nolint:errcheck // nothing depends on it

	script := "--builtin=" + p.builtin
	if p.script != "" {
		script = "--file=-"
	}
	out, err := runPgbench(ctx, p.script, script, "--no-vacuum", "--protocol="+p.protocol,
		fmt.Sprint("--client=", p.clients), fmt.Sprint("--jobs=", min(p.clients, runtime.NumCPU())), fmt.Sprint("--time=", seconds),
		// Logging every transaction would take CPU from what is being measured.
		"--log", "--sampling-rate=0.1", "--log-prefix="+filepath.Join(logs, "log"), e.urls[0])
	if err != nil {
		return nil, err
	}
	var tps float64
	_, summary, _ := strings.Cut(out, "\ntps = ")
	if _, err := fmt.Sscan(summary, &tps); err != nil {
		return nil, fmt.Errorf("pgbench printed no rate:\n%s", out)
	}
	latencies, err := readLatencies(logs)
	if err != nil {
		return nil, err
	}
	return sample{throughput: tps, tailLatency: quantile(latencies, 0.99)}, nil
}

// readLatencies returns the milliseconds of each transaction logged in dir.
func readLatencies(dir string) ([]float64, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var latencies []float64
	for _, file := range files {
		log, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(log)) {
			var client, transaction, microseconds int
			if _, err := fmt.Sscan(line, &client, &transaction, &microseconds); err != nil {
				return nil, fmt.Errorf("pgbench logged %q: %w", line, err)
			}
			latencies = append(latencies, float64(microseconds)/1000)
		}
	}
	if len(latencies) == 0 {
		return nil, errors.New("too few transactions to sample their latency; raise -seconds")
	}
	return latencies, nil
}

func runPgbench(ctx context.Context, input string, args ...string) (string, error) {
	path, err := fixtures.Binary("pgbench")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("pgbench: %w\n%s", err, out)
	}
	return string(out), nil
}
