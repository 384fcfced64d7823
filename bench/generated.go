package main

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A draft is a statement being written. Under the extended protocol its values are parameters, while there is room for them.
type draft struct {
	// serial counts the statements that an endpoint has been sent, so that none need repeat.
	serial   int
	size     int
	extended bool
	params   [][]byte
}

func (d *draft) number(n int) string { return d.value(strconv.Itoa(n), "") }

// text takes a string that needs no escapes.
func (d *draft) text(s string) string { return d.value(s, "'") }

func (d *draft) value(s, quote string) string {
	if !d.extended || len(d.params) == math.MaxUint16 {
		return quote + s + quote
	}
	d.params = append(d.params, []byte(s))
	return "$" + strconv.Itoa(len(d.params))
}

// generated is a workload of one client's statements, each written anew. The first answer of each run is checked.
type generated struct {
	write func(*draft) string
	// inBlock runs each in a transaction block, which is rolled back.
	inBlock  bool
	size     int
	extended bool
	sent     map[*endpoint]int
}

// at returns a task for each size and protocol.
func (g generated) at(name string, sizes ...int) (tasks []task) {
	for _, g.size = range sizes {
		for _, protocol := range []string{"simple", "extended"} {
			own := g
			own.extended, own.sent = protocol == "extended", map[*endpoint]int{}
			tasks = append(tasks, task{fmt.Sprintf("%s %d, %s", name, g.size, protocol), own.run})
		}
	}
	return tasks
}

func (g generated) run(ctx context.Context, e *endpoint, _ int) (sample, error) {
	reference, err := e.reference(ctx)
	if err != nil {
		return nil, err
	}
	defer reference.disconnect(ctx)
	want, _, err := g.ask(ctx, reference, g.sent[e])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	return g.repeat(ctx, e, answerOf(want))
}

// repeat times statements for a while. Unless want is nil, it is the answer to the first.
func (g generated) repeat(ctx context.Context, e *endpoint, want answer) (sample, error) {
	const shortestRun = 50 * time.Millisecond
	var total time.Duration
	var repeats float64
	for ; total < shortestRun; repeats++ {
		got, took, err := g.ask(ctx, e, g.sent[e])
		if err == nil && repeats == 0 && want != nil {
			err = answerOf(got).check(want)
		}
		if err != nil {
			return nil, err
		}
		total += took
		g.sent[e]++
	}
	return sample{latency: milliseconds(total) / repeats}, nil
}

func (g generated) ask(ctx context.Context, e *endpoint, serial int) (results []*pgconn.Result, took time.Duration, err error) {
	conn, err := e.connect(ctx)
	if err != nil {
		return nil, 0, err
	}
	if g.inBlock {
		if err := conn.Exec(ctx, "BEGIN").Close(); err != nil {
			return nil, 0, err
		}
		defer func() { _ = conn.Exec(ctx, "ROLLBACK").Close() }() // the next statement finds a lost connection
	}
	d := &draft{serial: serial, size: g.size, extended: g.extended}
	sql := g.write(d)
	start := time.Now()
	if g.extended {
		result := conn.ExecParams(ctx, sql, d.params, nil, nil, nil).Read()
		results, err = []*pgconn.Result{result}, result.Err
	} else {
		results, err = conn.Exec(ctx, sql).ReadAll()
	}
	return results, time.Since(start), err
}
