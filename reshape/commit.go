// Package reshape carries out the changes of the layout that a transaction has asked for, and moves their rows.
//
// A change has these steps. Only the last but one makes it take effect.
//
//  1. Plan: work out where each object that the calls name must be, and check the layout that would result.
//  2. Stage: on each target, in one transaction that nobody sees, create what is missing, load rows and verify them.
//  3. Hold: lock the tables' users out. A change that is not online does this before it stages.
//  4. Switch: bring the rows up to date, fence the tables, pass the sequences on, and commit the stages.
//     The fences stop every router until the outcome is known.
//  5. Commit at home: empty and guard the twins, and record the layout, in the caller's transaction.
//  6. Sweep: delete the rows that the layout, be it the new or the old, does not put where they are.
//
// Home's journal says what may need sweeping before it can come to exist. So a change that stops anywhere loses nothing,
// and any router can sweep after it. Until then, statements keep clear of the strays: the rows that are where they do not belong.
package reshape

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/reshape/journal"
	"github.com/pgshunt/pgshunt/reshape/locks"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/reshape/sweep"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Transaction is a client's, in which it has called the router's procedures.
type Transaction struct {
	Home *pgconn.PgConn
	// Notify passes on a notice or a warning at once. Any goroutine may call it, but only one at a time does.
	Notify func(*pgconn.PgError)
	// Repeatable is true if, apart from the calls and Settings, rolling it back would lose nothing.
	Repeatable bool
	// Settings holds its SET statements.
	Settings string
}

// A call is a procedure's request, as shunt.start_change gives it.
type call struct {
	mapping.Name
	Action       string
	Target       string
	Conninfo     string // set if the target is new or has a new one
	HoldsWriters bool
}

// preferences is what the caller's settings say of a change.
type preferences struct {
	LockTimeout    time.Duration // zero if it has none
	ShortHoldLimit int64         // in bytes
	Notices        bool
}

const preferencesSQL = `
	SELECT jsonb_build_object(
		'lockTimeout', (extract(epoch FROM current_setting('lock_timeout')::interval) * 1e9)::bigint,
		'shortHoldLimit', pg_size_bytes(coalesce(nullif(current_setting('shunt.short_hold_limit', true), ''), '16MB')),
		'notices', current_setting('client_min_messages') NOT IN ('warning', 'error'))`

// A change is the work of one Commit.
type change struct {
	tx Transaction
	preferences
	watcher  *watch.Watcher
	snapshot *mapping.Snapshot // the layout in force
	home     *definition.Catalog
	journal  *journal.Journal
	progress *progress.Meter
	waiter   locks.Waiter
	warn     link.Warn
	// abort ends the change with a cause.
	abort context.CancelCauseFunc

	// number is what the targets know it by. It takes another for its fences, so that it is in flight only briefly.
	number     int64
	calls      []call
	callsSaved bool // they are in the journal, and not in the transaction
	plan       *plan.Plan
	tables     []*move
	byName     map[mapping.Name]*move
	sites      map[string]*participant
	addresses  map[string]string // of the targets that are new
	unswept    sweep.Failures    // the targets on which an earlier change has left something

	mode      mode
	feeds     map[string]*feed // by source
	flows     []*flow
	handovers []*handover
	heldSince time.Time
}

// Commit carries out the calls made in an open transaction, commits it, and refreshes the watcher.
// If it fails, the caller must roll back, and the old layout stays in force. Only an error
// with SQLSTATE 08007 leaves the outcome unknown. Canceling ctx leaves home's connection open.
func Commit(ctx context.Context, tx Transaction, w *watch.Watcher) error {
	c := &change{
		tx: tx, watcher: w,
		byName: map[mapping.Name]*move{}, sites: map[string]*participant{}, addresses: map[string]string{}, feeds: map[string]*feed{},
		home: definition.NewCatalog(&link.Link{Name: link.Home, Conn: tx.Home, Borrowed: true}),
	}
	pending, err := link.Value[bool](ctx, c.home.Link, "SELECT pg_catalog.to_jsonb(shunt.claim_calls())")
	if err != nil {
		return err
	}
	if !pending {
		return c.commitHome(ctx)
	}
	ctx, c.abort = context.WithCancelCause(ctx)
	defer c.abort(nil)
	defer func() {
		if c.journal != nil {
			c.journal.Close()
		}
	}()
	if err = c.prepare(ctx); err == nil {
		err = c.commitHome(ctx)
	}
	if err != nil {
		if cause := context.Cause(ctx); errors.Is(cause, journal.ErrLost) && sqlerr.From(err).Code == pgerrcode.QueryCanceled {
			err = cause
		}
		c.undo(ctx)
		return err
	}
	c.finish(ctx)
	return nil
}

// prepare does all that comes before home's COMMIT.
func (c *change) prepare(ctx context.Context) error {
	return link.InOrder(ctx,
		// Plan.
		c.start, c.admitTargets, c.sweepEarlier, c.planMoves, c.checkPlan, c.checkPublications,
		c.assignSites, c.planRoutes, c.planSequences, c.chooseMode, c.checkSources,
		// Stage.
		c.recordDatabases, c.copyRoles, c.openFeeds, c.beginStages, c.holdForCopy,
		c.inspect, c.createDefinitions, c.copyRows, c.completeDefinitions, c.verifyRows, c.checkReferences,
		// Hold and switch.
		c.restoreCalls, c.holdForSwitch, c.finishRows, c.addDeferred,
		c.takeNumber, c.fence, c.handOverSequences, c.guardTwins, c.recordUndo, c.commitStages, c.fenceIfDisabled,
		c.recordLayout)
}

func (c *change) start(ctx context.Context) (err error) {
	// The transaction's deferred triggers must see its own settings, and its rows still at home.
	if err := c.home.Script(ctx, "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL search_path = pg_catalog, pg_temp"); err != nil {
		return err
	}
	if c.preferences, err = link.Value[preferences](ctx, c.home.Link, preferencesSQL); err != nil {
		return err
	}
	c.waiter.LockTimeout, c.progress = c.LockTimeout, progress.New(c.tx.Notify, c.Notices)
	c.warn = c.progress.Notify
	if err := c.configureHome(ctx); err != nil {
		return err
	}
	if c.calls, err = link.Value[[]call](ctx, c.home.Link, "SELECT shunt.start_change()"); err != nil {
		return err
	}
	if c.journal, err = journal.Begin(ctx, c.watcher.HomeConfig(), c.home.Conn.PID(), c.progress, c.abort); err != nil {
		return err
	}
	c.number = c.journal.ID
	if c.snapshot, err = c.watcher.Refresh(ctx); err != nil {
		if ctx.Err() != nil {
			return sqlerr.Canceled()
		}
		return err
	}
	c.waiter.ConnectionName = journal.ConnectionName(c.snapshot.RouterID, c.journal.ID)
	c.plan, err = plan.Read(ctx, c.home.Link, c.warn)
	return err
}

func (c *change) configureHome(ctx context.Context) error {
	if err := c.home.Script(ctx, "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL "+mapping.GuardSetting+" = on"); err != nil {
		return err
	}
	return link.Configure(ctx, c.home.Link, c.waiter.Timeout())
}

// takeNumber gives the change the number that it fences with. Routers do not count that as settled until the transaction ends.
func (c *change) takeNumber(ctx context.Context) (err error) {
	if err := c.home.Script(ctx, "SELECT pg_advisory_xact_lock(shunt.flight_lock())"); err != nil {
		return err
	}
	c.number, err = c.journal.TakeNumber(ctx)
	return err
}

func (c *change) guardTwins(ctx context.Context) error { return c.plan.GuardTwins(ctx, c.home.Link) }
