package e2e

import (
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const addOne = "UPDATE h SET n = n + 1; UPDATE a SET n = n + 1; UPDATE b SET n = n + 1"

// awaitWaiter returns once a process in one of some databases waits for something of a kind.
func awaitWaiter(t *testing.T, kind string, databases ...*pgconn.PgConn) {
	t.Helper()
	pgtest.Eventually(t, "a process waits for "+kind, func() bool {
		return slices.ContainsFunc(databases, func(conn *pgconn.PgConn) bool {
			return pgtest.Rows(t, conn, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = '"+kind+"'") != nil
		})
	})
}

// addUp returns the sum of all the values that some statements give.
func addUp(t testing.TB, conn *pgconn.PgConn, sql string) (total int, err error) {
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	for _, result := range results {
		for _, row := range result.Rows {
			value, _ := strconv.Atoi(string(row[0])) // NULL counts as zero
			total += value
		}
	}
	return total, err
}

// The commit stands still after t1 has applied it, and before t2 has heard.
func TestNoStatementSeesHalfACommit(t *testing.T) {
	r := newTapped(t)
	writer, reader := r.Connect(t), routertest.Serve(t, r.Cluster, server.Config{}).Connect(t)
	const difference = "SELECT (SELECT sum(n) FROM a) - (SELECT sum(n) FROM b)"
	pgtest.Exec(t, writer, `CREATE TABLE pairs (side integer); CALL shunt.distribute_table('pairs', method => 'list', key => 'side', bounds => '{1}', targets => '{t1,t2}')`)
	// The values that each gives add up to zero.
	for _, sql := range []string{
		difference,
		"SELECT side FROM pairs",
		"BEGIN;" + difference + "; COMMIT",
		"BEGIN;" + difference + " + (SELECT sum(n) FROM h) - (SELECT sum(n) FROM b); COMMIT",
		"BEGIN; SELECT n FROM a FOR UPDATE; SELECT -n FROM b; COMMIT",
		"BEGIN; DECLARE c CURSOR FOR SELECT side FROM pairs; FETCH ALL FROM c; COMMIT",
		"BEGIN; DECLARE c CURSOR FOR " + difference + "; FETCH c; COMMIT",
		"BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL work_mem = '1MB';" + difference + "; COMMIT",
		"BEGIN; INSERT INTO h VALUES (9, (" + difference + ")) RETURNING n; ROLLBACK",
		"DELETE FROM pairs RETURNING side",
	} {
		balanced := func() {
			if total, err := addUp(t, reader, sql); total != 0 || err != nil {
				t.Errorf("%s\nis off by %d, with error %v", sql, total, err)
			}
		}
		for range 3 { // until the reader's router takes the databases to be quiet
			balanced()
		}
		stalled, resume := make(chan struct{}), make(chan struct{})
		r.t2.trap.Store(&trap{text: "COMMIT PREPARED", spring: func() {
			close(stalled)
			<-resume
		}})
		committed := pgtest.Background(t, writer, addOne+"; INSERT INTO pairs VALUES (1), (-1)")
		<-stalled
		pgtest.Eventually(t, "t1 has committed", nothingPrepared(t, r.direct[1:2]))
		balanced()
		close(resume)
		pgtest.Must(t, <-committed)
	}
}

func TestSlowStatementsHoldUpNoCommit(t *testing.T) {
	r := newTapped(t)
	slow, writer := r.Connect(t), r.Connect(t)
	for _, lock := range []string{"LOCK b", "SELECT FROM b FOR UPDATE"} {
		// The reader waits for a lock whose holder needs the gate in order to commit.
		const sql = "BEGIN; SELECT FROM (SELECT FROM a) a, (SELECT FROM b FOR UPDATE) b, h; COMMIT"
		pgtest.Exec(t, slow, sql) // or else planning it would wait instead
		pgtest.Exec(t, writer, "BEGIN;"+addOne+";"+lock)
		read := pgtest.Background(t, slow, sql)
		awaitWaiter(t, "Lock", r.direct...)
		pgtest.Exec(t, writer, "COMMIT")
		if err := <-read; err != nil && sqlerr.From(err).Code != pgerrcode.SerializationFailure {
			t.Error(err)
		}
		pgtest.Exec(t, slow, "ROLLBACK")
	}
	pgtest.Exec(t, writer, `CREATE TABLE d AS SELECT g AS id, 0 AS n FROM generate_series(1, 20) g;
		CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}')`)
	pgtest.Exec(t, writer, "BEGIN; UPDATE d SET n = n + 1")
	written := pgtest.Background(t, slow, "UPDATE d SET n = n + 1")
	awaitWaiter(t, "Lock", r.direct[2])
	pgtest.Exec(t, writer, "COMMIT")
	pgtest.Must(t, <-written)
	pgtest.Want(t, writer, "SELECT DISTINCT n FROM d", "2")

	read := pgtest.Background(t, slow, "SELECT FROM (SELECT pg_sleep(600) FROM a) a, b")
	awaitWaiter(t, "Timeout", r.direct[1])
	pgtest.Exec(t, writer, addOne)
	pgtest.Must(t, slow.CancelRequest(t.Context()))
	if err := <-read; sqlerr.From(err).Code != pgerrcode.QueryCanceled {
		t.Errorf("the slow statement gave %v", err)
	}
}

func TestIsolationLevels(t *testing.T) {
	r := routertest.New(t, 2)
	conn, other := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, conn, threeTables)

	t.Run("repeatable read takes all snapshots at once", func(t *testing.T) {
		for _, begin := range []string{"SELECT 1", "SET LOCAL work_mem = '1MB'; TABLE a", "SAVEPOINT s; TABLE b; ROLLBACK TO s"} {
			before := pgtest.Rows(t, other, sums)
			pgtest.Exec(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ;"+begin)
			pgtest.Exec(t, other, addOne)
			pgtest.Want(t, conn, sums, before...)
			pgtest.Fails(t, conn, "UPDATE b SET n = 0", pgerrcode.SerializationFailure)
			pgtest.Exec(t, conn, "ROLLBACK")
		}
		pgtest.Exec(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK a IN ACCESS SHARE MODE; SET LOCAL work_mem = '1MB'")
		pgtest.Exec(t, other, addOne)
		pgtest.Want(t, conn, sums+"; COMMIT", "4|4|4")
	})
	t.Run("repeatable read can be confined", func(t *testing.T) {
		pgtest.Want(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL shunt.confine_to = t1; SELECT 1", "1")
		pgtest.Exec(t, other, addOne)
		pgtest.Want(t, conn, "SELECT n FROM a", "4")
		pgtest.Want(t, pgtest.Connect(t, r.Targets[1].URL),
			"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'", "0")
		pgtest.Refused(t, conn, "TABLE b", pgerrcode.FeatureNotSupported, "t1", "t2", "shunt.confine_to")
		pgtest.Refused(t, conn, "ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL shunt.confine_to = t9; TABLE a", pgerrcode.InvalidParameterValue, "t9")
		pgtest.Exec(t, conn, "ROLLBACK")
	})
	t.Run("snapshots that were cut short are never used", func(t *testing.T) {
		gate := pgtest.Connect(t, r.Home.URL)
		pgtest.Exec(t, gate, "BEGIN; SELECT shunt.pass_gate()")
		read := pgtest.Background(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL work_mem = '1MB'; SAVEPOINT s; TABLE a")
		awaitWaiter(t, "Lock", pgtest.Connect(t, r.Home.URL))
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		if err := <-read; sqlerr.From(err).Code != pgerrcode.QueryCanceled {
			t.Errorf("the first statement gave %v", err)
		}
		pgtest.Exec(t, gate, "ROLLBACK")
		pgtest.Refused(t, conn, "ROLLBACK TO s; TABLE a", pgerrcode.SerializationFailure, "t1")
		pgtest.Exec(t, conn, "ROLLBACK")
	})
	t.Run("serializable works on one database", func(t *testing.T) {
		const begin = "BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL work_mem = '1MB'; SELECT now(), count(*) FROM pg_class; SELECT sum(n) FROM a;"
		pgtest.Exec(t, conn, begin+"INSERT INTO a VALUES (8, 8)")
		pgtest.Exec(t, other, begin+"INSERT INTO a VALUES (9, 9); COMMIT")
		pgtest.Fails(t, conn, "COMMIT", pgerrcode.SerializationFailure)
		for _, sql := range []string{"TABLE b", "TABLE h", "UPDATE b SET n = 0", "SELECT FROM a, b"} {
			pgtest.Refused(t, conn, begin+sql, pgerrcode.FeatureNotSupported, "SERIALIZABLE", "t1")
			pgtest.Exec(t, conn, "ROLLBACK")
		}
		pgtest.Exec(t, conn, "SET default_transaction_isolation = serializable")
		pgtest.Refused(t, conn, sums, pgerrcode.FeatureNotSupported, "SERIALIZABLE")
	})
}

func TestDeadlocksThatSpanDatabases(t *testing.T) {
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
