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
	peerCPU     metric = "CPU µs"
)

// pgbench is a workload of clients that repeat a script.
type pgbench struct {
	clients  int
	protocol string
	builtin  string // the name of one of pgbench's own scripts
	script   string // used instead, unless empty
	tls      bool   // between the clients and a peer
}

func (p pgbench) run(ctx context.Context, e *endpoint, seconds int) (sample, error) {
	logs, err := os.MkdirTemp("", "pgshunt-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(logs) //nolint:errcheck // nothing depends on it

	const loginsPerSecond = 250 // pgbench counts them against its time, though not against its rate
	seconds += p.clients / loginsPerSecond
	script := "--builtin=" + p.builtin
	if p.script != "" {
		script = "--file=-"
	}
	url, used := e.urls[0], e.peer.cpuTime()
	if p.tls {
		url = strings.Replace(url, "sslmode=disable", "sslmode=require", 1)
	}
	out, err := runPgbench(ctx, p.script, script, "--no-vacuum", "--protocol="+p.protocol,
		fmt.Sprint("--client=", p.clients), fmt.Sprint("--jobs=", min(p.clients, runtime.NumCPU())), fmt.Sprint("--time=", seconds),
		// Logging every transaction would take CPU from what is being measured.
		"--log", "--sampling-rate=0.1", "--log-prefix="+filepath.Join(logs, "log"), url)
	if err != nil {
		return nil, err
	}
	used = e.peer.cpuTime() - used
	var tps, transactions float64
	for label, figure := range map[string]*float64{"\ntps = ": &tps, "actually processed: ": &transactions} {
		_, rest, _ := strings.Cut(out, label)
		if _, err := fmt.Sscan(rest, figure); err != nil {
			return nil, fmt.Errorf("pgbench printed no rate:\n%s", out)
		}
	}
	latencies, err := readLatencies(logs)
	if err != nil {
		return nil, err
	}
	measured := sample{throughput: tps, tailLatency: quantile(latencies, 0.99)}
	if used > 0 {
		measured[peerCPU] = float64(used.Microseconds()) / transactions
	}
	return measured, nil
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
