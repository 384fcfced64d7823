package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// awaitWaiters returns once so many processes wait for a lock on each of two targets.
func awaitWaiters(t *testing.T, r *routertest.Router, count int) {
	t.Helper()
	const sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	for _, target := range r.Targets[:2] {
		conn := pgtest.Connect(t, target.URL)
		eventually(t, 10*time.Second, "the statement waits", func() bool { return pgtest.Rows(t, conn, sql)[0] == strconv.Itoa(count) })
	}
}

func TestWaitingOnSeveralTargets(t *testing.T) {
	r := spread(t, server.Config{})
	holder := r.Connect(t)
	const update = "UPDATE d SET n = 0"
	t.Run("a queue is no deadlock", func(t *testing.T) {
		pgtest.Exec(t, holder, "BEGIN;"+update)
		var queue []<-chan error
		// They roll back, since waiters race for a row's new version and could then truly deadlock.
		for _, sql := range []string{update, "SELECT FROM d FOR UPDATE", update} {
			queue = append(queue, background(t, r.Connect(t), "BEGIN;"+sql+"; ROLLBACK"))
			awaitWaiters(t, r, len(queue))
		}
		pgtest.Exec(t, holder, "SELECT pg_sleep(1.5); ROLLBACK")
		for _, done := range queue {
			must(t, <-done)
		}
	})
	t.Run("a cycle still is one", func(t *testing.T) {
		pgtest.Exec(t, holder, "BEGIN;"+update)
		done := background(t, r.Connect(t), "BEGIN; SELECT pg_advisory_xact_lock(1);"+update+"; COMMIT")
		awaitWaiters(t, r, 1)
		refused(t, holder, "SELECT pg_advisory_xact_lock(1)", pgerrcode.DeadlockDetected)
		must(t, <-done)
	})
}
