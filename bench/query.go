package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const latency metric = "ms"

var (
	errWrong    = errors.New("wrong answer")
	errTooSlow  = errors.New("no answer within -limit")
	errNoAnswer = errors.New("one PostgreSQL gave no answer to compare with")
)

// query is a workload of one client's statements, whose answer must be one PostgreSQL's every time.
// They must fix the order of their rows.
type query struct {
	statements []string
	limit      time.Duration

	want answer
}

// An answer has a line for each row, and one for each statement's columns and command tag.
type answer []string

func checked(limit time.Duration, statements ...string) workload {
	return (&query{statements: statements, limit: limit}).run
}

func (q *query) run(ctx context.Context, e *endpoint, _ int) (sample, error) {
	const shortestRun = 100 * time.Millisecond // anything quicker is repeated, and its mean taken
	if q.want == nil {
		if err := q.learnAnswer(ctx, e); err != nil {
			return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
		}
	}
	var total time.Duration
	var repeats float64
	for ; total < shortestRun; repeats++ {
		got, took, err := q.ask(ctx, e)
		if err != nil {
			return nil, err
		}
		if err := got.check(q.want); err != nil {
			return nil, err
		}
		total += took
	}
	return sample{latency: milliseconds(total) / repeats}, nil
}

func (q *query) learnAnswer(ctx context.Context, e *endpoint) error {
	reference, err := e.reference(ctx)
	if err != nil {
		return err
	}
	defer reference.disconnect(ctx)
	q.want, _, err = q.ask(ctx, reference)
	return err
}

// ask sends the statements one at a time.
func (q *query) ask(ctx context.Context, e *endpoint) (answer, time.Duration, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, q.limit, errTooSlow)
	defer cancel()
	conn, err := e.connect(ctx)
	if err != nil {
		return nil, 0, err
	}
	var all []*pgconn.Result
	start := time.Now()
	for _, sql := range q.statements {
		results, err := conn.Exec(ctx, sql).ReadAll()
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
			e.disconnect(ctx) // it may be in a failed transaction
			return nil, 0, err
		}
		all = append(all, results...)
	}
	took := time.Since(start)
	return answerOf(all), took, nil
}

func answerOf(results []*pgconn.Result) answer {
	var a answer
	for _, r := range results {
		heading := []string{r.CommandTag.String()}
		for _, column := range r.FieldDescriptions {
			heading = append(heading, fmt.Sprintf("%s of type %d", column.Name, column.DataTypeOID))
		}
		a = append(a, strings.Join(heading, ", "))
		for _, row := range r.Rows {
			a = append(a, lineOf(row))
		}
	}
	return a
}

func lineOf(row [][]byte) string {
	values := make([]string, len(row))
	for i, value := range row {
		values[i] = "NULL"
		if value != nil {
			values[i] = strconv.Quote(string(value))
		}
	}
	return strings.Join(values, " ")
}

// check describes the first difference from want.
func (a answer) check(want answer) error {
	for i := range min(len(a), len(want)) {
		if a[i] != want[i] {
			return fmt.Errorf("%w:\ngot  %s\nwant %s", errWrong, a[i], want[i])
		}
	}
	if len(a) != len(want) {
		return fmt.Errorf("%w: got %d lines, want %d", errWrong, len(a), len(want))
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
