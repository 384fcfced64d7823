package commit

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	recoveryInterval = 500 * time.Millisecond
	// busyInterval is the pause while another session is finishing the same prepared transaction.
	busyInterval = 2 * time.Millisecond
)

// A commitState is what one database has of commits under way.
type commitState struct {
	// Mark is zero unless it has none.
	Mark     int64
	Prepared []prepared
}

type prepared struct {
	Name, Role string
	// Overdue is true once a live router would usually have finished it.
	Overdue bool
	id      id
}

func readCommitState(ctx context.Context, conn *pgconn.PgConn, layout *mapping.Snapshot) (commitState, error) {
	prefix := namePrefix(layout)
	s, err := query.Value[commitState](ctx, conn, "SELECT shunt.survey($1)", prefix)
	ours := s.Prepared[:0]
	for _, p := range s.Prepared {
		if p.id.UnmarshalText([]byte(strings.TrimPrefix(p.Name, prefix))) == nil {
			ours = append(ours, p)
		}
	}
	s.Prepared = ours
	return s, err
}

// observeCommitState is takeSurvey, and remembers the mark.
func (c *Coordinator) observeCommitState(ctx context.Context, db mapping.Database, conn *pgconn.PgConn, layout *mapping.Snapshot) (commitState, error) {
	s, err := readCommitState(ctx, conn, layout)
	c.marks.observe(db, s.Mark)
	return s, err
}

// verdicts says of each commit whose outcome is fixed whether it commits.
func (c *Coordinator) verdicts(ctx context.Context, home *pgconn.PgConn, found []prepared) (map[id]bool, error) {
	ids, abandoned := []id{}, []id{}
	for _, p := range found {
		if ids = append(ids, p.id); c.journal.abandoned(p.id) {
			abandoned = append(abandoned, p.id)
		}
	}
	return query.Value[map[id]bool](ctx, home, "SELECT shunt.verdicts($1, $2)", query.JSON(ids), query.JSON(abandoned))
}

func endStatement(name string, commits bool) string {
	if commits {
		return "COMMIT PREPARED " + quote.Literal(name)
	}
	return "ROLLBACK PREPARED " + quote.Literal(name)
}

// finishedAlready reports whether ending a prepared transaction failed because another router had done so.
func finishedAlready(err error) bool { return sqlerr.From(err).Code == pgerrcode.UndefinedObject }

// finish ends a prepared transaction, as the role that prepared it.
func (p prepared) finish(ctx context.Context, conn *pgconn.PgConn, commits bool) error {
	if err := query.Script(ctx, conn, "SET ROLE "+quote.Ident(p.Role)); err != nil {
		return err
	}
	err := query.Script(ctx, conn, endStatement(p.Name, commits))
	for err != nil && sqlerr.From(err).Code == pgerrcode.ObjectNotInPrerequisiteState {
		time.Sleep(busyInterval)
		err = query.Script(ctx, conn, endStatement(p.Name, commits))
	}
	if query.Script(ctx, conn, "RESET ROLE") != nil {
		housekeeping.Disconnect(conn)
	}
	if err != nil && !finishedAlready(err) {
		return err
	}
	return nil
}

// finishNow ends a prepared transaction whose outcome is known, if the target still has it.
func (c *Coordinator) finishNow(db mapping.Database, name string, commits bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	return c.watcher.With(ctx, db, func(conn *pgconn.PgConn) error {
		s, err := readCommitState(ctx, conn, c.watcher.Snapshot())
		if i := slices.IndexFunc(s.Prepared, func(p prepared) bool { return p.Name == name }); i >= 0 {
			return s.Prepared[i].finish(ctx, conn, commits)
		}
		return err
	})
}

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
	// A decision comes after all of its targets have prepared. So one that is seen now, and not found there later, is finished.
	var seen string
	homeErr := c.atHome(ctx, func(ctx context.Context, home *pgconn.PgConn) (err error) {
		seen, err = query.Value[string](ctx, home, "SELECT pg_catalog.to_jsonb(pg_catalog.pg_current_snapshot())")
		return err
	})
	var ( // the surveys go on without home, since their marks let queries do without it too
		all        sync.WaitGroup
		mu         sync.Mutex
		surveyed   mapping.Set
		unfinished = []id{}
	)
	for db := range c.watcher.Snapshot().Up.Union(mapping.SetOf(mapping.Home)).All() {
		all.Go(func() {
			found, err := c.recoverTarget(ctx, db, func(p prepared) bool { return p.Overdue })
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			surveyed = surveyed.Union(mapping.SetOf(db))
			for _, p := range found.Prepared {
				unfinished = append(unfinished, p.id)
			}
		})
	}
	if all.Wait(); homeErr != nil {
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
