package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// awaitWaiters returns once so many processes wait for a lock on each of two targets.
func awaitWaiters(t *testing.T, r *routertest.Router, count int) {
	t.Helper()
	const sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	for _, target := range r.Targets[:2] {
		conn := pgtest.Connect(t, target.URL)
		pgtest.Eventually(t, "the statement waits", func() bool { return pgtest.Rows(t, conn, sql)[0] == strconv.Itoa(count) })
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

func TestCopiedTablesTakeTurnsByGroup(t *testing.T) {
	r := routertest.New(t, 3)
	holder, other := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, holder, `CREATE TABLE parent (id integer PRIMARY KEY); CREATE TABLE apart (id integer PRIMARY KEY);
		CREATE TABLE child (id integer REFERENCES parent); CREATE TABLE sibling (id integer REFERENCES parent);
		CREATE TABLE facts (id integer REFERENCES parent, apart integer REFERENCES apart);
		CALL shunt.add_mapping('public', 'parent', 't1'); CALL shunt.add_mapping('public', 'parent', 't2'); CALL shunt.add_mapping('public', 'parent', 't3');
		CALL shunt.add_mapping('public', 'child', 't2'); CALL shunt.add_mapping('public', 'child', 't3');
		CALL shunt.add_mapping('public', 'sibling', 't1'); CALL shunt.add_mapping('public', 'sibling', 't2');
		CALL shunt.add_mapping('public', 'apart', 't1'); CALL shunt.add_mapping('public', 'apart', 't2');
		CALL shunt.distribute_table('facts', key => 'id', targets => '{t1,t2}')`)
	pgtest.Exec(t, other, "SET lock_timeout = '200ms'")
	load := func(table string) error {
		_, err := other.CopyFrom(t.Context(), strings.NewReader(""), "COPY "+table+" FROM STDIN")
		return err
	}

	pgtest.Exec(t, holder, "BEGIN; DELETE FROM child")
	pgtest.Exec(t, other, "DELETE FROM apart; SELECT FROM apart FOR SHARE")
	pgtest.Must(t, load("apart"))
	for _, sql := range []string{"DELETE FROM child", "DELETE FROM parent", "DELETE FROM sibling", "SELECT FROM parent FOR SHARE"} {
		pgtest.Fails(t, other, sql, pgerrcode.LockNotAvailable)
	}
	if err := load("parent"); err == nil || sqlerr.From(err).Code != pgerrcode.LockNotAvailable {
		t.Errorf("COPY out of turn gave %v", err)
	}

	pgtest.Exec(t, holder, "COMMIT")
	pgtest.Exec(t, holder, "ALTER TABLE apart ADD FOREIGN KEY (id) REFERENCES parent")
	pgtest.Exec(t, holder, "BEGIN; DELETE FROM child")
	pgtest.Fails(t, other, "DELETE FROM apart", pgerrcode.LockNotAvailable)
}
