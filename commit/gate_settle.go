package commit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
)

// awaitDecided waits, behind the closed gate, until the decided commits have reached a round's targets. No other can be decided.
func (g *gatekeeper) awaitDecided(ctx context.Context, r *round) error {
	layout := g.watcher.Snapshot()
	g.syncTargets(layout)
	found := map[mapping.Database]commitState{}
	var mu sync.Mutex
	g.onEach(ctx, r, r.dbs, func(ctx context.Context, db mapping.Database, conn *pgconn.PgConn) error {
		s, err := g.observeCommitState(ctx, db, conn, layout)
		mu.Lock()
		defer mu.Unlock()
		found[db], r.marks[db] = s, s.Mark
		return err
	})
	var all []prepared
	for _, s := range found {
		all = append(all, s.Prepared...)
	}
	if err := r.failed[mapping.Home]; err != nil || len(all) == 0 {
		return err
	}
	var verdicts map[id]bool
	err := r.home.use(ctx, answerTimeout, func(ctx context.Context, home *pgconn.PgConn) (err error) {
		verdicts, err = g.verdicts(ctx, home, all)
		return err
	})
	decided := func(p prepared) bool { return verdicts[p.id] }
	var behind mapping.Set
	for db, s := range found {
		if slices.ContainsFunc(s.Prepared, decided) {
			behind = behind.With(db)
		}
	}
	g.onEach(ctx, r, behind, func(ctx context.Context, _ mapping.Database, conn *pgconn.PgConn) error {
		return awaitCommits(ctx, conn, layout, decided)
	})
	return err
}

// awaitCommits returns once a target has none of the decided commits prepared.
func awaitCommits(ctx context.Context, conn *pgconn.PgConn, layout *mapping.Snapshot, decided func(prepared) bool) error {
	for began := time.Now(); ; {
		s, err := readCommitState(ctx, conn, layout)
		i := slices.IndexFunc(s.Prepared, decided)
		if err != nil || i < 0 {
			return err
		}
		if waited := time.Since(began); waited < helpAfter {
			time.Sleep((waited / 4).Truncate(time.Millisecond)) // a shorter sleep would take a millisecond too
			continue
		}
		const commits = true // its own router is late, so this one finishes it
		for _, p := range s.Prepared[i:] {
			if err == nil && decided(p) {
				err = p.finish(ctx, conn, commits)
			}
		}
		return err
	}
}

// syncTargets keeps a connection for each of the layout's targets, and no other.
func (g *gatekeeper) syncTargets(layout *mapping.Snapshot) {
	for db, l := range g.targets {
		if target := layout.Targets[db]; target == nil || target.Config != l.config {
			l.close()
			delete(g.targets, db)
		}
	}
	for db, target := range layout.Targets {
		if g.targets[db] == nil {
			g.targets[db] = &housekeepingConn{name: target.Name, config: target.Config}
		}
	}
}

// onEach works on some of a round's databases at once, and notes those that fail.
func (g *gatekeeper) onEach(
	ctx context.Context, r *round, dbs mapping.Set, work func(context.Context, mapping.Database, *pgconn.PgConn) error,
) {
	var all sync.WaitGroup
	var mu sync.Mutex
	for db := range dbs.All() {
		l := g.targets[db]
		if db == mapping.Home {
			l = r.home
		}
		all.Go(func() {
			var err error
			if l == nil {
				err = mapping.ErrNoSuchTarget(db)
			} else {
				err = l.use(ctx, answerTimeout, func(ctx context.Context, conn *pgconn.PgConn) error { return work(ctx, db, conn) })
			}
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				r.failed[db] = err
			}
		})
	}
	all.Wait()
}
