package commit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

const (
	recoveryInterval = 500 * time.Millisecond
	// busyInterval is the pause while another session is finishing the same prepared transaction.
	busyInterval = 2 * time.Millisecond
)

// CatchUp finishes the commits that a target has missed. Call it before a new connection is used:
// a target that has just restarted would otherwise hide, for a moment, commits that were acknowledged.
func (c *Coordinator) CatchUp(ctx context.Context, db mapping.Database) {
	_, _ = c.recoverTarget(ctx, db, func(prepared) bool { return true }) // recovery goes on trying
}

// recoverTarget finishes those of a target's prepared transactions that are due and have a verdict. It returns what it found.
func (c *Coordinator) recoverTarget(ctx context.Context, db mapping.Database, due func(prepared) bool) (found commitState, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	layout := c.watcher.Snapshot()
	err = c.watcher.With(ctx, db, func(conn *pgconn.PgConn) (err error) {
		found, err = c.observeCommitState(ctx, db, conn, layout)
		return err
	})
	if err == nil {
		c.counters.setInDoubt(db, found.Prepared)
	}
	pending := slices.DeleteFunc(slices.Clone(found.Prepared), func(p prepared) bool { return !due(p) })
	if err != nil || len(pending) == 0 {
		return found, err
	}
	var verdicts map[id]bool
	err = c.watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) (err error) {
		verdicts, err = c.verdicts(ctx, home, pending)
		return err
	})
	if err != nil {
		return found, err
	}
	return found, c.watcher.With(ctx, db, func(conn *pgconn.PgConn) error {
		for _, p := range pending {
			commits, fixed := verdicts[p.id]
			if !fixed {
				continue
			}
			if err := p.finish(ctx, conn, commits); err != nil {
				c.log.Warn().Err(err).Str("transaction", p.Name).Msg("cannot finish a prepared transaction")
			} else if p.Overdue {
				c.counters.addRecovered()
				c.log.Info().Str("transaction", p.Name).Bool("committed", commits).Msg("recovered a prepared transaction")
			}
		}
		return nil
	})
}

func (c *Coordinator) recoverForever(ctx context.Context) {
	ticker := time.NewTicker(recoveryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := c.recoverAll(ctx); err != nil {
				c.log.Debug().Err(err).Msg("cannot recover without home") // the watcher warns of an outage
			}
		case <-ctx.Done():
			return
		}
	}
}

// recoverAll finishes what is overdue on the targets that are up, and forgets the decisions that are no longer needed.
func (c *Coordinator) recoverAll(ctx context.Context) error {
	// A decision is recorded only after all of its targets have prepared. So if it is visible in this snapshot of home,
	// and none of its targets has it prepared afterwards, it has been carried out and can be forgotten.
	var seen string
	homeErr := c.atHome(ctx, func(ctx context.Context, home *pgconn.PgConn) (err error) {
		seen, err = query.Value[string](ctx, home, "SELECT pg_catalog.to_jsonb(pg_catalog.pg_current_snapshot())")
		return err
	})
	var ( // the targets are read even if home is down: fresh marks let queries run without home
		all        sync.WaitGroup
		mu         sync.Mutex
		surveyed   mapping.Set
		unfinished = []id{}
	)
	for db := range c.watcher.Snapshot().Up.With(mapping.Home).All() {
		all.Go(func() {
			found, err := c.recoverTarget(ctx, db, func(p prepared) bool { return p.Overdue })
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			surveyed = surveyed.With(db)
			for _, p := range found.Prepared {
				unfinished = append(unfinished, p.id)
			}
		})
	}
	all.Wait()
	if homeErr != nil {
		return homeErr
	}
	return c.atHome(ctx, func(ctx context.Context, home *pgconn.PgConn) error {
		return query.Exec(ctx, home, "SELECT shunt.forget_decisions($1, $2, $3)", seen, arrayOf(surveyed), query.JSON(unfinished))
	})
}

func (c *Coordinator) atHome(ctx context.Context, work func(context.Context, *pgconn.PgConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return c.watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) error { return work(ctx, home) })
}
