package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestDeadlocksThatSpanDatabases(t *testing.T) {
	t.Parallel()
	r := newTapped(t)
	one, two := r.Connect(t), routertest.Serve(t, r.Cluster, server.Config{}).Connect(t)
	const lockA, lockB, lockH = "UPDATE a SET n = n;", "UPDATE b SET n = n;", "UPDATE h SET n = n;"
	for name, c := range map[string]struct{ oneHolds, twoHolds, oneWants, twoWants string }{
		"two targets":       {lockA, lockB, lockB, lockA},
		"home and a target": {lockH, lockB, lockB, lockH},
		"after a savepoint": {lockA, "SAVEPOINT s;" + lockB, lockB, lockA},
		"while preparing":   {lockA, "INSERT INTO b VALUES (8, 7);", "INSERT INTO b VALUES (9, 7); COMMIT", lockA},
	} {
		t.Run(name, func(t *testing.T) {
			pgtest.Exec(t, one, "BEGIN;"+c.oneHolds)
			pgtest.Exec(t, two, "BEGIN;"+c.twoHolds)
			first := pgtest.Background(t, one, c.oneWants)
			awaitWaiter(t, "Lock", r.direct[2])
			pgtest.Refused(t, two, c.twoWants, pgerrcode.DeadlockDetected)
			pgtest.Must(t, <-first)
			pgtest.Exec(t, one, "ROLLBACK")
			pgtest.Exec(t, two, "ROLLBACK")
		})
	}
	t.Run("a plain wait is left alone", func(t *testing.T) {
		pgtest.Exec(t, one, "BEGIN;"+lockH+lockB)
		waited := pgtest.Background(t, two, lockA+lockB)
		awaitWaiter(t, "Lock", r.direct[2])
		pgtest.Exec(t, one, "SELECT pg_sleep(2); COMMIT")
		pgtest.Must(t, <-waited)
	})
}

// awaitWaiters returns once so many processes wait for a lock on each target.
func awaitWaiters(t *testing.T, r *routertest.Router, count int) {
	t.Helper()
	for _, target := range r.Targets {
		pgtest.AwaitWaiting(t, pgtest.Connect(t, target.URL), "Lock", count)
	}
}

func TestWaitingOnSeveralTargets(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	holder := r.Connect(t)
	const update = "UPDATE d SET n = 0"
	t.Run("a queue is no deadlock", func(t *testing.T) {
		pgtest.Exec(t, holder, "BEGIN;"+update)
		var queue []<-chan error
		// They roll back, since waiters race for a row's new version and could then truly deadlock.
		for _, sql := range []string{update, "SELECT FROM d FOR UPDATE", update} {
			queue = append(queue, pgtest.Background(t, r.Connect(t), "BEGIN;"+sql+"; ROLLBACK"))
			awaitWaiters(t, r, len(queue))
		}
		pgtest.Exec(t, holder, "SELECT pg_sleep(1.5); ROLLBACK")
		for _, done := range queue {
			pgtest.Must(t, <-done)
		}
	})
	t.Run("a cycle still is one", func(t *testing.T) {
		pgtest.Exec(t, holder, "BEGIN;"+update)
		done := pgtest.Background(t, r.Connect(t), "BEGIN; SELECT pg_advisory_xact_lock(1);"+update+"; COMMIT")
		awaitWaiters(t, r, 1)
		pgtest.Refused(t, holder, "SELECT pg_advisory_xact_lock(1)", pgerrcode.DeadlockDetected)
		pgtest.Must(t, <-done)
	})
}
