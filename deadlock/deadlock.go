// Package deadlock ends the deadlocks that span databases, which no one of them can see.
//
// Each database knows which of its processes wait for which. Only a router knows which processes make up one of
// its transactions, and it publishes that at home while the transaction waits for a lock. Until then it costs nothing.
// All routers thus see the same cycle and agree on its victim, the latest to wait, which only its own router ends.
// A cycle within one database is left to that database.
package deadlock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	interval = 200 * time.Millisecond
	// answerTimeout keeps a database that hangs from hiding the deadlocks among the others.
	answerTimeout = time.Second
)

// A Transaction is open on several databases, and waiting for one of them.
type Transaction struct {
	Processes []Process
	// Abort fails the transaction's statement with an error, unless it has ended by now.
	Abort func(error)
}

// A Detector looks for deadlocks among one router's transactions and any others.
type Detector struct {
	Watcher *watch.Watcher
	// Stalled returns the router's transactions whose statement has been running for a time.
	Stalled func(atLeast time.Duration) []Transaction
	// Ended is called for each of the router's transactions that is aborted to end a deadlock.
	Ended func()
	Log   zerolog.Logger
}

// Run ends deadlocks until ctx ends.
func (d *Detector) Run(ctx context.Context) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if len(d.Stalled(interval)) > 0 {
				d.detect(ctx)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (d *Detector) detect(ctx context.Context) {
	waits := d.readWaits(ctx)
	var own []crossWait
	var aborts []func(error)
	for _, tx := range d.Stalled(interval) { // read after the waits, so that it holds for any wait that is still there later
		for i, p := range tx.Processes {
			if w, waiting := waits[p]; waiting {
				others := slices.Delete(slices.Clone(tx.Processes), i, i+1)
				own = append(own, crossWait{Waiter: p, Since: w.Since, Others: others})
				aborts = append(aborts, tx.Abort)
			}
		}
	}
	if own == nil {
		return
	}
	all, err := ask[[]crossWait](ctx, d.Watcher, mapping.Home, "SELECT shunt.exchange_crossings($1)", query.JSON(own))
	if err != nil { // the deadlocks among this router's own transactions can still be found
		all = own
	}
	if !slices.ContainsFunc(own, func(c crossWait) bool { return waits.closesCycle(c, all) }) {
		return
	}
	waits = waits.lasting(d.readWaits(ctx))
	for _, i := range inOrder(own) {
		if waits.closesCycle(own[i], all) {
			d.abort(own[i], aborts[i])
			delete(waits, own[i].Waiter) // that may have ended later cycles too
			for _, p := range own[i].Others {
				delete(waits, p)
			}
		}
	}
}

// inOrder returns the positions of waits, from the earliest to the latest.
func inOrder(waits []crossWait) []int {
	positions := make([]int, len(waits))
	for i := range positions {
		positions[i] = i
	}
	slices.SortFunc(positions, func(a, b int) int { return waits[a].compare(waits[b]) })
	return positions
}

func (d *Detector) abort(victim crossWait, abort func(error)) {
	place := "home"
	if target := d.Watcher.Snapshot().Targets[victim.Waiter.Database]; target != nil {
		place = target.Name
	}
	err := sqlerr.New(pgerrcode.DeadlockDetected, "deadlock detected", "Retry the transaction. Taking locks in one order prevents this.")
	err.Detail = fmt.Sprintf("Process %d on %s waits for a transaction that in turn waits for this one, in another database.",
		victim.Waiter.PID, place)
	d.Log.Info().Str("database", place).Uint32("process", victim.Waiter.PID).Msg("ending a deadlock that spans databases")
	d.Ended()
	abort(err)
}

// readWaits reads the databases that answer.
func (d *Detector) readWaits(ctx context.Context) graph {
	type row struct {
		Process uint32
		wait
	}
	var (
		all   sync.WaitGroup
		mu    sync.Mutex
		waits = graph{}
	)
	for db := range d.Watcher.Snapshot().Up.With(mapping.Home).All() {
		all.Go(func() {
			rows, _ := ask[[]row](ctx, d.Watcher, db, "SELECT shunt.lock_waits()") // the watcher warns of an outage
			mu.Lock()
			defer mu.Unlock()
			for _, r := range rows {
				waits[Process{db, r.Process}] = r.wait
			}
		})
	}
	all.Wait()
	return waits
}

func ask[T any](ctx context.Context, w *watch.Watcher, db mapping.Database, sql string, args ...string) (value T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err = w.With(ctx, db, func(conn *pgconn.PgConn) (err error) {
		value, err = query.Value[T](ctx, conn, sql, args...)
		return err
	})
	return value, err
}
