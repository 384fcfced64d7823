// Package reshape carries out the changes of the layout that a transaction has asked for,
// and with the same checks makes the targets follow its DDL (see Redefine).
//
// A change of the layout has these steps. Only the last but one makes it take effect.
//
//  1. Plan: work out where each object that the calls name must be, and check the layout that would result.
//  2. Stage: on each target, in one transaction that nobody sees, create what is missing, load rows and verify them.
//  3. Hold: lock the tables' users out. A change that is not online does this before it stages.
//  4. Switch: bring the rows up to date, fence the tables, pass the sequences on, and commit the stages.
//     The fences stop every router until the outcome is known.
//  5. Commit at home: empty and guard the twins, and record the layout, in the caller's transaction.
//  6. Sweep: delete the rows that the layout, be it the new or the old, does not put where they are.
//
// Home's ledger says what may need sweeping before it can come to exist. So a change that stops
// anywhere loses nothing, and any router can tidy after it. Until then, statements keep clear of the strays.
package reshape

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// defaultLockTimeout ends the deadlocks that span databases, which no one database can see.
	defaultLockTimeout = 10 * time.Second
	// afterwardsTimeout bounds the work that follows the outcome, where the client can no longer cancel it.
	afterwardsTimeout = 10 * time.Second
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
	watcher *watch.Watcher
	warn    func(*pgconn.PgError)
	home    *definition.Catalog
	ledger  *ledger
	// abort ends the change with a cause.
	abort context.CancelCauseFunc

	// number is what the targets know it by. It takes another for its fences, so that it is in flight only briefly.
	number    int64
	calls     []call
	snapshot  *mapping.Snapshot // the layout in force
	plan      *plan
	sites     map[string]*site
	addresses map[string]string // of the targets that are new
	unswept   map[string]error  // the targets on which an earlier change has left something

	way       way
	feeds     map[string]*feed // by source
	flows     []*flow
	handovers []*handover
	setAside  bool // the calls are saved in the ledger, and not in the transaction
	heldSince time.Time
}

// Commit carries out the calls made in an open transaction, commits it, and refreshes the watcher.
// If it fails, the caller must roll back, and the old layout stays in force. Only an error
// with SQLSTATE 08007 leaves the outcome unknown. Canceling ctx leaves home's connection open.
func Commit(ctx context.Context, tx Transaction, w *watch.Watcher) error {
	c := &change{
		tx: tx, watcher: w, warn: tx.Notify, sites: map[string]*site{}, addresses: map[string]string{}, feeds: map[string]*feed{},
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
	defer func() { c.ledger.close() }()
	if err = c.prepare(ctx); err == nil {
		err = c.commitHome(ctx)
	}
	if err != nil {
		if cause := context.Cause(ctx); errors.Is(cause, errKeeperLost) && sqlerr.From(err).Code == pgerrcode.QueryCanceled {
			err = cause
		}
		c.retreat(ctx)
		return err
	}
	c.conclude(ctx)
	return nil
}

// prepare does all that comes before home's COMMIT.
func (c *change) prepare(ctx context.Context) error {
	return inOrder(ctx,
		c.start, c.admitTargets, c.sweepEarlier,
		c.planMoves, c.checkFamilies, c.checkForeignKeys, c.checkTypes, c.checkCode, c.checkPublications,
		c.assignSites, c.planRoutes, c.planSequences, c.chooseWay, c.checkSources, c.enterSites, c.copyRoles,
		c.openFeeds, c.beginStages, c.holdForCopy,
		c.inspect, c.createDefinitions, c.copyRows, c.completeDefinitions, c.verifyRows, c.checkReferences,
		c.restoreCalls, c.holdForSwitch, c.finishRows, c.addDeferred,
		c.takeOff, c.fence, c.handOverSequences, c.guardTwins, c.recordRisks, c.commitStages, c.fenceIfDisabled, c.record)
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) start(ctx context.Context) (err error) {
	// The transaction's deferred triggers must see its own settings, and its rows still at home.
	if err := c.home.Script(ctx, "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL search_path = pg_catalog, pg_temp"); err != nil {
		return err
	}
	if c.preferences, err = link.Value[preferences](ctx, c.home.Link, preferencesSQL); err != nil {
		return err
	}
	if err := c.configureHome(ctx); err != nil {
		return err
	}
	if c.calls, err = link.Value[[]call](ctx, c.home.Link, "SELECT shunt.start_change()"); err != nil {
		return err
	}
	if err := c.openLedger(ctx); err != nil {
		return err
	}
	if c.snapshot, err = c.watcher.Refresh(ctx); ctx.Err() != nil {
		return link.ErrCanceled()
	} else if err != nil {
		return err
	}
	layout, err := c.readLayout(ctx)
	if err == nil {
		c.plan = newPlan(layout)
	}
	return err
}

func (c *change) readLayout(ctx context.Context) (*mapping.Layout, error) {
	return link.Value[*mapping.Layout](ctx, c.home.Link, "SELECT shunt.layout()")
}

func (c *change) configureHome(ctx context.Context) error {
	if err := c.home.Script(ctx, "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL "+mapping.GuardSetting+" = on"); err != nil {
		return err
	}
	return link.Configure(ctx, c.home.Link, c.lockTimeout())
}

func (c *change) lockTimeout() time.Duration {
	if c.LockTimeout == 0 {
		return defaultLockTimeout
	}
	return c.LockTimeout
}

// takeOff gives the change the number that fences with. Routers do not count that as settled until the transaction ends.
func (c *change) takeOff(ctx context.Context) (err error) {
	if err := c.home.Script(ctx, "SELECT pg_advisory_xact_lock(shunt.flight_lock())"); err != nil {
		return err
	}
	c.number, err = c.ledger.takeNumber(ctx)
	return err
}

// guardTwins empties and guards the tables that leave home, and frees those that return.
func (c *change) guardTwins(ctx context.Context) error {
	var twins []string
	var hasRows bool
	for _, m := range c.plan.tables() {
		if m.leavesHome() {
			twins, hasRows = append(twins, m.id().SQL()), hasRows || m.rowsAtHome
		} else if m.homeward {
			if err := c.home.Exec(ctx, "SELECT shunt.drop_guards($1)", m.id().SQL()); err != nil {
				return err
			}
		}
	}
	if hasRows {
		// All go together, since TRUNCATE refuses a table that even an empty one refers to.
		err := c.home.Exec(ctx, "SELECT shunt.empty_tables(ARRAY(SELECT jsonb_array_elements_text($1))::regclass[])", query.JSON(twins))
		if err != nil {
			return err
		}
	}
	if twins == nil {
		return nil
	}
	if !c.plan.layout.Enabled {
		c.warning("routing is off, so the tables just placed cannot be reached yet", "Run CALL shunt.enable_routing().")
	}
	return c.home.Exec(ctx, "SELECT shunt.set_guards(twin::regclass) FROM jsonb_array_elements_text($1) twin", query.JSON(twins))
}

// bothGuards is the count of a twin that is guarded against reads and writes.
const bothGuards = 2

// record makes the transaction's COMMIT the change's outcome.
func (c *change) record(ctx context.Context) error {
	placements := make([]mapping.Placement, len(c.plan.moves))
	strays, clean, shifted := []mapping.Stray{}, []mapping.Stray{}, []mapping.Name{}
	for i, m := range c.plan.moves {
		placements[i] = m.after()
		if m.kind == mapping.Table && (m.routes != nil || !m.outcome().equal(locationOf(&m.before))) {
			shifted = append(shifted, m.Name)
		}
		for _, r := range m.replicas {
			if stray := (mapping.Stray{Name: m.Name, Target: r.site.Name}); r.sheds || r.role == leave {
				strays = append(strays, stray)
			} else {
				clean = append(clean, stray)
			}
		}
	}
	if err := c.home.Exec(ctx, "SELECT shunt.finish_move($1, $2, $3)", query.JSON(strays), query.JSON(clean), query.JSON(shifted)); err != nil {
		return err
	}
	return c.home.Exec(ctx, "SELECT shunt.finish_change($1, $2, $3)", query.JSON(c.number), query.JSON(placements), query.JSON(c.addresses))
}

func (c *change) commitHome(ctx context.Context) error {
	if ctx.Err() != nil {
		return link.ErrCanceled()
	}
	err := query.Script(context.WithoutCancel(ctx), c.home.Conn, "COMMIT")
	if err != nil && c.home.Conn.IsClosed() {
		return sqlerr.New(pgerrcode.TransactionResolutionUnknown, "the connection to home was lost during COMMIT",
			"The calls took effect together or not at all. shunt.placements shows which, and repeating them is safe.")
	}
	return err
}

// conclude follows home's COMMIT, and so cannot fail the change.
func (c *change) conclude(ctx context.Context) {
	held := time.Since(c.heldSince)
	c.ledger.enter(tidying)
	c.disconnect()
	if err := c.sweepOwn(ctx); err != nil && ctx.Err() == nil {
		c.warning("the layout has changed, but not all that it left behind has been removed: "+sqlerr.From(err).Message, "The routers keep trying.")
	}
	c.ledger.summarize(held)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterwardsTimeout)
	defer cancel()
	if _, err := c.watcher.Refresh(ctx); err != nil {
		c.warning("the layout has changed, but this router could not yet read it: "+sqlerr.From(err).Message, "It will keep trying.")
	}
}

// retreat undoes a change that has failed.
func (c *change) retreat(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterwardsTimeout)
	defer cancel()
	_ = query.Script(ctx, c.home.Conn, "ROLLBACK") // a connection that this fails on is closed, to the same effect
	if c.disconnect(); c.ledger == nil || c.snapshot == nil {
		return
	}
	if err := c.sweepOwn(ctx); err != nil {
		c.warning("not all that the change left behind has been removed: "+sqlerr.From(err).Message, "The routers keep trying.")
	}
	_, _ = c.watcher.Refresh(ctx) // it keeps trying
}

func (c *change) warning(message, hint string) {
	c.warn(sqlerr.Warning(pgerrcode.Warning, message, hint))
}

// disconnect rolls back whatever the sites have not committed, and drops the slots.
func (c *change) disconnect() {
	for _, s := range c.sites {
		housekeeping.Disconnect(s.Conn)
	}
	for _, f := range c.feeds {
		if f.Feed != nil {
			f.Close()
		}
	}
}
