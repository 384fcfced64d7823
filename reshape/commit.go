// Package reshape carries out the changes of the layout that a transaction has asked for,
// and with the same checks makes the targets follow its DDL (see Redefine).
//
// A change of the layout has these steps. Only the last but one makes it take effect.
//
//  1. Plan: work out where each object that the calls name must be, and check the layout that would result.
//  2. Stage: on each target, in one transaction, fence the tables, create what is missing and load rows.
//     What this commits suits the old layout as well as the new.
//  3. Seal: on each target, begin what suits only the new layout, such as retiring a sequence.
//  4. Commit at home: empty and guard the twins, and record the layout, in the caller's transaction.
//  5. Commit the seals.
//
// Rows leave home only in step 4, and leave a target only when home records them as stale or never
// recorded them. So a change that stops anywhere loses nothing, and the next one reuses what it left.
package reshape

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/reshape/definition"
	"github.com/pgshunt/pgshunt/reshape/link"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// defaultLockTimeout ends the deadlocks that span databases, which no one database can see.
	defaultLockTimeout = "10s"
	// afterwardsTimeout bounds the work that follows the outcome, which the client can no longer cancel.
	afterwardsTimeout = 10 * time.Second
)

// A call is a procedure's request, as shunt.start_change gives it.
type call struct {
	mapping.Name
	Action   string
	Target   string
	Conninfo string // set if the target is new or has a new one
}

// A change is the work of one Commit.
type change struct {
	watcher *mapping.Watcher
	warn    func(*pgconn.PgError)
	home    *definition.Catalog

	number      int64
	lockTimeout string
	calls       []call
	snapshot    *mapping.Snapshot // the layout in force
	plan        *plan
	sites       map[string]*site
	addresses   map[string]string // of the targets that are new
}

// Commit carries out the calls made in home's open transaction, commits it, and refreshes the watcher.
// If it fails, the caller must roll back, and the old layout stays in force. Only an error
// with SQLSTATE 08007 leaves the outcome unknown. Canceling ctx leaves home's connection open.
func Commit(ctx context.Context, home *pgconn.PgConn, w *mapping.Watcher, warn func(*pgconn.PgError)) error {
	c := &change{
		watcher: w, warn: warn, sites: map[string]*site{}, addresses: map[string]string{},
		home: definition.NewCatalog(&link.Link{Name: link.Home, Conn: home, Borrowed: true}),
	}
	pending, err := link.Value[bool](ctx, c.home.Link, "SELECT pg_catalog.to_jsonb(shunt.claim_calls())")
	if err != nil {
		return err
	}
	if !pending {
		return c.commitHome(ctx)
	}
	if err = c.prepare(ctx); err == nil {
		err = c.commitHome(ctx)
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterwardsTimeout)
	defer cancel()
	switch {
	case err == nil:
		c.commitSeals(ctx)
		c.disconnect()
		if _, err := w.Refresh(ctx); err != nil {
			c.warning("the layout has changed, but this router could not yet read it: "+sqlerr.From(err).Message, "It will keep trying.")
		}
	case sqlerr.From(err).Code == pgerrcode.TransactionResolutionUnknown:
		c.disconnect()
	default:
		c.disconnect()
		c.retreat(ctx)
	}
	return err
}

// prepare does all that comes before home's COMMIT.
func (c *change) prepare(ctx context.Context) error {
	return inOrder(ctx,
		c.start, c.admitTargets,
		c.planMoves, c.checkFamilies, c.checkForeignKeys, c.checkTypes, c.checkCode,
		c.assignSites, c.copyRoles, c.inspect, c.createDefinitions, c.copyRows, c.completeDefinitions, c.commitStages,
		c.fenceIfDisabled,
		c.beginSeals, c.handOverSequences, c.finishSeals,
		c.guardTwins, c.record)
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
	if err := c.home.Script(ctx, "SET CONSTRAINTS ALL IMMEDIATE;"+
		"SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL "+mapping.GuardSetting+" = on"); err != nil {
		return err
	}
	c.lockTimeout, err = link.Value[string](ctx, c.home.Link,
		"SELECT to_jsonb(coalesce(nullif(current_setting('lock_timeout'), '0'), $1))", defaultLockTimeout)
	if err != nil {
		return err
	}
	if err := c.fixSettings(ctx, c.home.Link); err != nil {
		return err
	}
	if c.calls, err = link.Value[[]call](ctx, c.home.Link, "SELECT shunt.start_change()"); err != nil {
		return err
	}
	// The number is taken in a transaction of its own, so that it is on disk before any target is fenced with it.
	err = c.watcher.With(ctx, mapping.Home, func(conn *pgconn.PgConn) (err error) {
		c.number, err = link.Value[int64](ctx, &link.Link{Name: link.Home, Conn: conn},
			"SELECT pg_catalog.nextval('shunt.change_number'), pg_catalog.set_config('synchronous_commit', 'on', true)")
		return err
	})
	if err == nil {
		c.snapshot, err = c.watcher.Refresh(ctx)
	}
	if ctx.Err() != nil {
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

// fixSettings sets all that a change depends on: for the transaction at home, and for the session on a target.
func (c *change) fixSettings(ctx context.Context, l *link.Link) error {
	return l.Exec(ctx, `
		SELECT set_config(name, value, $1) FROM (
			SELECT * FROM shunt.portable_settings()
			UNION ALL VALUES
				('client_encoding', 'UTF8'), ('client_min_messages', 'warning'), ('row_security', 'off'),
				('array_nulls', 'on'), ('xmloption', 'content'), ('check_function_bodies', 'off'),
				('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
				('lock_timeout', $2),
				('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'))) s
		WHERE current_setting(name, true) IS NOT NULL`, query.JSON(l.Borrowed), c.lockTimeout)
}

// guardTwins empties the tables that leave home, and guards them.
func (c *change) guardTwins(ctx context.Context) error {
	var twins []string
	var hasRows bool
	for _, m := range c.plan.tables() {
		if m.to.targets != nil && m.object().Guards < bothGuards {
			twins, hasRows = append(twins, m.id().SQL()), hasRows || m.rowsAtHome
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

func (c *change) record(ctx context.Context) error {
	placements := make([]mapping.Placement, len(c.plan.moves))
	for i, m := range c.plan.moves {
		placements[i] = m.after()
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

func (c *change) warning(message, hint string) {
	c.warn(&pgconn.PgError{Severity: "WARNING", SeverityUnlocalized: "WARNING", Code: pgerrcode.Warning, Message: message, Hint: hint})
}
