package reshape

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/reshape/sweep"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// afterwardsTimeout bounds the work that follows the outcome, where the client can no longer cancel it.
const afterwardsTimeout = 10 * time.Second

// recordLayout makes the transaction's COMMIT the change's outcome.
func (c *change) recordLayout(ctx context.Context) error {
	placements := make([]mapping.Placement, len(c.plan.Moves))
	for i, m := range c.plan.Moves {
		if m.Kind == mapping.Table {
			placements[i] = c.byName[m.Name].placement()
		} else {
			placements[i] = placementOf(m)
		}
	}
	strays, clean, shifted := []mapping.Stray{}, []mapping.Stray{}, []mapping.Name{}
	for _, m := range c.tables {
		if m.routes != nil || !m.Outcome().Equal(m.From()) {
			shifted = append(shifted, m.Name)
		}
		for _, inst := range m.instances {
			if stray := (mapping.Stray{Name: m.Name, Target: inst.site.Name}); inst.loses || inst.action == leave {
				strays = append(strays, stray)
			} else {
				clean = append(clean, stray)
			}
		}
	}
	err := c.home.Exec(ctx, "SELECT shunt.finish_move($1, $2, $3)", query.JSON(strays), query.JSON(clean), query.JSON(shifted))
	if err != nil {
		return err
	}
	return c.home.Exec(ctx, "SELECT shunt.finish_change($1, $2, $3)", query.JSON(c.number), query.JSON(placements), query.JSON(c.addresses))
}

func (c *change) commitHome(ctx context.Context) error {
	if ctx.Err() != nil {
		return sqlerr.Canceled()
	}
	err := query.Script(context.WithoutCancel(ctx), c.home.Conn, "COMMIT")
	if err != nil && c.home.Conn.IsClosed() {
		return sqlerr.New(pgerrcode.TransactionResolutionUnknown, "the connection to home was lost during COMMIT",
			"The calls took effect together or not at all. shunt.placements shows which, and repeating them is safe.")
	}
	return err
}

// finish follows home's COMMIT, and so cannot fail the change.
func (c *change) finish(ctx context.Context) {
	held := time.Since(c.heldSince)
	c.progress.Enter(progress.Tidying)
	c.disconnect()
	if err := c.sweepOwn(ctx); err != nil && ctx.Err() == nil {
		c.warn.Say("the layout has changed, but not all that it left behind has been removed: "+sqlerr.From(err).Message,
			"The routers keep trying.")
	}
	c.progress.Summarize(held)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterwardsTimeout)
	defer cancel()
	if _, err := c.watcher.Refresh(ctx); err != nil {
		c.warn.Say("the layout has changed, but this router could not yet read it: "+sqlerr.From(err).Message, "It will keep trying.")
	}
}

// undo rolls a failed change back, and sweeps what it has committed on the targets.
func (c *change) undo(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterwardsTimeout)
	defer cancel()
	_ = query.Script(ctx, c.home.Conn, "ROLLBACK") // a connection that this fails on is closed, to the same effect
	c.disconnect()
	if c.journal == nil || c.snapshot == nil {
		return
	}
	if err := c.sweepOwn(ctx); err != nil {
		c.warn.Say("not all that the change left behind has been removed: "+sqlerr.From(err).Message, "The routers keep trying.")
	}
	_, _ = c.watcher.Refresh(ctx) // it keeps trying
}

func (c *change) sweeper() *sweep.Sweeper {
	config := func(target string) *pgconn.Config {
		config, _ := c.config(target) // nil for a target that is gone, or that a bad conninfo has kept from being added
		return config
	}
	return &sweep.Sweeper{Journal: c.journal, Config: config, Waiter: c.waiter, Warn: c.warn}
}

// sweepEarlier sweeps what other changes have left. This one may go on unless it needs a target on which that fails.
func (c *change) sweepEarlier(ctx context.Context) (err error) {
	if err := c.journal.EndOthers(ctx, c.home.Conn.PID()); err != nil {
		return err
	}
	c.unswept, err = c.sweeper().Run(ctx, func(string) bool { return true })
	return err
}

// sweepOwn sweeps the databases that this change has reached, whether it has taken effect or not.
func (c *change) sweepOwn(ctx context.Context) error {
	if err := c.journal.EndAll(ctx, c.home.Conn.PID()); err != nil {
		return err
	}
	failures, err := c.sweeper().Run(ctx, func(name string) bool { return slices.Contains(c.reached(), name) })
	return errors.Join(failures.Err(), err)
}

// disconnect rolls back whatever the sites have not committed, and drops the slots.
func (c *change) disconnect() {
	for _, s := range c.sites {
		s.Close()
	}
	for _, f := range c.feeds {
		if f.Feed != nil {
			f.Close()
		}
	}
}
