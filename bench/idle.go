package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

const (
	idleMemory metric = "KiB a client"
	loginRate  metric = "logins/s"
)

// idle is a workload of clients that each run a query and then say nothing. Memory that a process has once had
// would hide their cost, so each run has a new one.
type idle struct{ clients int }

func (w idle) run(ctx context.Context, e *endpoint, _ int) (sample, error) {
	const logins, settling = 8, 4 * time.Second
	p, err := e.peer.another(ctx)
	if err != nil {
		return nil, err
	}
	defer p.stop() //nolint:errcheck // the clients would have failed
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	connect := func(clients int) error {
		var group errgroup.Group
		group.SetLimit(logins)
		for range clients {
			group.Go(func() error {
				conn, err := pgconn.Connect(ctx, p.url)
				if err != nil {
					return err
				}
				context.AfterFunc(ctx, func() { conn.Conn().Close() })
				return conn.Exec(ctx, "SELECT abalance FROM pgbench_accounts WHERE aid = 1").Close()
			})
		}
		return group.Wait()
	}
	if err := connect(logins); err != nil { // what the first clients load, all share
		return nil, err
	}
	before, err := p.kibibytes("VmRSS")
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := connect(w.clients); err != nil {
		return nil, err
	}
	took := time.Since(began)
	time.Sleep(settling)
	after, err := p.kibibytes("VmRSS")
	return sample{idleMemory: (after - before) / float64(w.clients), loginRate: float64(w.clients) / took.Seconds()}, err
}
