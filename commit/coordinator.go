// Package commit commits a transaction on several databases at once, and lets statements see all of it or none.
//
// # Two phases
//
// The targets prepare, home records the decision, and the targets commit. Home never prepares. If the
// transaction wrote there, its own COMMIT carries the decision; otherwise the router's journal does.
//
// Only a decision's owner can record it: a session at home that holds an advisory lock, from before the first
// target prepares. So recovery, which any router may do, cannot race a live router. A transaction with a decision
// commits, and one whose owner has ended without a decision rolls back.
//
// # Visibility
//
// The targets commit at different moments, so a statement's snapshots must be shown to agree. A Cut has two ways.
//
// The gate is a lock at home that keeps decisions from being made. With it closed, and the decided commits finished
// on some databases, their snapshots hold exactly the decided ones. This rests on nothing that a crash can lose.
//
// The mark of a database is a counter that changes before a commit prepares there, and so before any database shows it.
// The router remembers the mark that each database had at a moment when no commit was under way there. If each still
// has that mark after its snapshot, then any commit that one snapshot sees had ended on all of them before their snapshots.
// This needs no lock and no home, and it is all that reads pay while nothing commits.
package commit

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
)

// answerTimeout bounds each piece of housekeeping, so that a database that hangs holds up nothing else for long.
const answerTimeout = 2 * time.Second

// A Coordinator is one router's part in the commits that span databases. It is safe for concurrent use.
type Coordinator struct {
	watcher *watch.Watcher
	log     zerolog.Logger
	journal *journal
	gate    *gatekeeper
	marks   markCache

	counters counters

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start returns a coordinator that recovers any router's transactions, until Close.
func Start(home *pgconn.Config, watcher *watch.Watcher, log zerolog.Logger) *Coordinator {
	ctx, stop := context.WithCancel(context.Background())
	c := &Coordinator{watcher: watcher, log: log, journal: newJournal(home), stop: stop}
	c.gate = newGatekeeper(c, home)
	c.marks.latest = map[mapping.Database]int64{}
	c.running.Go(func() { c.gate.run(ctx) })
	c.running.Go(func() { c.journal.run(ctx) })
	c.running.Go(func() { c.recoverForever(ctx) })
	return c
}

// Close ends the coordinator, which must no longer be in use.
func (c *Coordinator) Close() {
	c.stop()
	c.running.Wait()
}
