// Package watch keeps a router's snapshot of the layout up to date, and holds statements back while the layout changes.
//
// One goroutine reads each database, when notified and at intervals. A snapshot's Version is never newer than its layout.
package watch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/mapping"
)

const (
	upPatience     = 2 * time.Second        // how long Refresh waits for a target that was up, or is new
	downPatience   = 100 * time.Millisecond // and for one that was down
	settleInterval = 10 * time.Millisecond
)

// A Watcher keeps a Snapshot up to date. It is safe for concurrent use.
//
// It runs a goroutine with one connection for each database, and opens a second connection on the first With.
type Watcher struct {
	log      zerolog.Logger
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	running  sync.WaitGroup
	snapshot atomic.Pointer[mapping.Snapshot]
	period   atomic.Pointer[period]
	untidy   atomic.Pointer[[]string]

	home       *monitor
	homeReader *homeReader
	homeLender *lender

	mu      sync.Mutex // orders the snapshots, and is never held during I/O
	targets map[mapping.Database]*watchedTarget
}

// Start loads the first snapshot, within ctx, and keeps it up to date until Close.
// Home's login must be able to read the shunt schema's tables. Start changes home so that it follows home's primary.
func Start(ctx context.Context, home *pgconn.Config, log zerolog.Logger) (*Watcher, error) {
	w := &Watcher{log: log, targets: map[mapping.Database]*watchedTarget{}}
	w.ctx, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
	w.snapshot.Store(&mapping.Snapshot{})
	w.period.Store(newPeriod(nil))
	w.homeReader = &homeReader{watcher: w, catalogs: fingerprint{sql: "SELECT to_jsonb(shunt.fingerprint())"}}
	w.home, w.homeLender = newMonitor(mapping.HomeName, home, w.homeReader), newLender(w.ctx, mapping.HomeName, home)
	w.running.Go(func() {
		w.home.run(w.ctx)
		w.homeLender.close()
	})
	if _, err := w.Refresh(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close stops watching and closes the connections. The last snapshot stays readable.
func (w *Watcher) Close() {
	w.cancel()
	w.running.Wait()
}

// Snapshot returns the latest snapshot.
func (w *Watcher) Snapshot() *mapping.Snapshot { return w.snapshot.Load() }

// HomeIsUp reports whether home answered when last tried.
func (w *Watcher) HomeIsUp() bool { return !w.home.down.Load() }

// HomeConfig returns the router's own login at home.
func (w *Watcher) HomeConfig() *pgconn.Config { return w.homeLender.config }

// Untidy names the databases in which a change whose router is gone may have left something to sweep.
func (w *Watcher) Untidy() []string { return *w.untidy.Load() }

// Refresh reads home and the targets now. A target that is slow to answer is left as it was last seen.
func (w *Watcher) Refresh(ctx context.Context) (*mapping.Snapshot, error) {
	if err := w.readHome(ctx, true); err != nil {
		return nil, err
	}
	type wait struct {
		target   *watchedTarget
		round    *round
		deadline time.Time
	}
	var waits []wait
	w.mu.Lock()
	for db, t := range w.targets {
		patience := upPatience
		if t.tried && !w.Snapshot().Up.Has(db) {
			patience = downPatience
		}
		waits = append(waits, wait{t, t.monitor.ask(true), time.Now().Add(patience)})
	}
	w.mu.Unlock()
	for _, wait := range waits {
		select {
		case <-wait.round.done:
		case <-wait.target.ctx.Done():
		case <-time.After(time.Until(wait.deadline)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return w.Snapshot(), nil
}

// Settle waits for a layout change in flight, if there is one, and then refreshes.
// The caller should hold no locks on any database, since the change may be waiting for them.
func (w *Watcher) Settle(ctx context.Context) (*mapping.Snapshot, error) {
	var first int64
	for {
		if err := w.readHome(ctx, false); err != nil {
			return nil, err
		}
		awaited := w.homeReader.awaited.Load()
		if first == 0 {
			first = awaited
		}
		// A change holds its lock a moment before it has a number, so the first may have been one short.
		if awaited == 0 || awaited > first+1 {
			return w.Refresh(ctx)
		}
		select {
		case <-time.After(settleInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *Watcher) readHome(ctx context.Context, thorough bool) error {
	r := w.home.ask(thorough)
	select {
	case <-r.done:
	case <-w.ctx.Done():
		return mapping.ErrUnreachable(mapping.HomeName, errors.New("the router is shutting down"))
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, isSQL := errors.AsType[*pgconn.PgError](r.err); r.err != nil && !isSQL {
		return mapping.ErrUnreachable(mapping.HomeName, r.err)
	}
	return r.err
}

// DefinitionsChanged raises Generation at once, and has other routers look at the catalogs soon.
// Call it when DDL has committed.
func (w *Watcher) DefinitionsChanged() {
	w.update(func(*mapping.Snapshot) {})
	w.homeReader.announce.Store(true)
	w.home.ask(false)
}

// ReportDown takes a target out of Up until it answers again.
func (w *Watcher) ReportDown(db mapping.Database) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setUp(db, false)
}

// With lends f the housekeeping connection to db. Callers take turns, so f must not call With for the same db.
func (w *Watcher) With(ctx context.Context, db mapping.Database, f func(*pgconn.PgConn) error) error {
	if db == mapping.Home {
		return w.homeLender.lend(ctx, f)
	}
	w.mu.Lock()
	t := w.targets[db]
	w.mu.Unlock()
	if t == nil {
		return mapping.ErrNoSuchTarget(db)
	}
	return t.lender.lend(ctx, f)
}

func (w *Watcher) update(change func(*mapping.Snapshot)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.publish(change)
}

// publish makes the next snapshot. The caller holds the mutex, and change replaces maps rather than modify them.
func (w *Watcher) publish(change func(*mapping.Snapshot)) {
	next := *w.Snapshot()
	next.Generation++
	next.Defined = next.Generation
	change(&next)
	w.snapshot.Store(&next)
}
