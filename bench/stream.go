package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

const (
	firstRow metric = "first row ms"
	lastRow  metric = "last row ms"
)

// stream is a workload of one large read. Given several URLs it reads them all at once,
// and the slowest counts: a merge, too, must hear from every target before its first row.
type stream struct {
	sql  string
	rows int64 // in all
}

// A reading is the timing of one connection's rows.
type reading struct {
	first, last time.Duration
	rows        int64
}

func (s stream) run(ctx context.Context, e *endpoint, _ int) (sample, error) {
	parts, err := s.readAll(ctx, e.urls)
	if err != nil {
		return nil, err
	}
	var whole reading
	for _, part := range parts {
		whole = reading{max(whole.first, part.first), max(whole.last, part.last), whole.rows + part.rows}
	}
	if whole.rows != s.rows {
		return nil, fmt.Errorf("%w: got %d rows, want %d", errWrong, whole.rows, s.rows)
	}
	return e.withPeakMemory(sample{firstRow: milliseconds(whole.first), lastRow: milliseconds(whole.last)})
}

func (s stream) readAll(ctx context.Context, urls []string) ([]reading, error) {
	conns := make([]*pgconn.PgConn, len(urls))
	for i, url := range urls {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			return nil, err
		}
		defer conn.Close(ctx)
		// A new backend has cold catalog caches, which a pooled one has not.
		if err := conn.Exec(ctx, s.sql+" LIMIT 1").Close(); err != nil {
			return nil, err
		}
		conns[i] = conn
	}

	parts := make([]reading, len(conns))
	var group errgroup.Group
	start := time.Now()
	for i, conn := range conns {
		group.Go(func() (err error) {
			parts[i], err = s.read(ctx, conn, start)
			return err
		})
	}
	return parts, group.Wait()
}

func (s stream) read(ctx context.Context, conn *pgconn.PgConn, start time.Time) (reading, error) {
	var r reading
	results := conn.Exec(ctx, s.sql)
	for results.NextResult() {
		for rows := results.ResultReader(); rows.NextRow(); r.rows++ {
			if r.rows == 0 {
				r.first = time.Since(start)
			}
		}
	}
	r.last = time.Since(start)
	return r, results.Close()
}
