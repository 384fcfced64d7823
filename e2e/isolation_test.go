package e2e

import (
	"fmt"
	"testing"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// The commit stands still after t1 has applied it, and before t2 has heard.
func TestNoStatementSeesHalfACommit(t *testing.T) {
	t.Parallel()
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
		stalled, resume := pause(t, r.t2, "COMMIT PREPARED")
		committed := pgtest.Background(t, writer, addOne+"; INSERT INTO pairs VALUES (1), (-1)")
		<-stalled
		pgtest.Eventually(t, "t1 has committed", nothingPrepared(t, r.direct[1:2]))
		balanced()
		resume()
		pgtest.Must(t, <-committed)
	}
}

func TestSlowStatementsHoldUpNoCommit(t *testing.T) {
	t.Parallel()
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
		if err := <-read; err != nil && pgtest.Code(err) != pgerrcode.SerializationFailure {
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
	pgtest.WantCode(t, <-read, pgerrcode.QueryCanceled)
}

func TestIsolationLevels(t *testing.T) {
	t.Parallel()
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
		pgtest.WantCode(t, <-read, pgerrcode.QueryCanceled)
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

// A writer moves an amount between two rows of one target, while a statement reads that target in two fragments or two waves.
func TestReadsOfOneDatabaseShareASnapshot(t *testing.T) {
	t.Parallel()
	r := placeWarehouse(t, server.Config{})
	conn, writer := r.Connect(t), pgtest.Connect(t, r.Targets[0].URL)
	done := pgtest.Background(t, writer, `DO $$BEGIN FOR i IN 1..1500 LOOP
		UPDATE big SET amount = amount + 1 WHERE id = (SELECT min(id) FROM big); COMMIT; PERFORM pg_sleep(0.0001); END LOOP; END$$`)
	for running := true; running; running = len(done) == 0 {
		for _, begin := range []string{"", "BEGIN"} {
			pgtest.Exec(t, conn, begin)
			pgtest.Want(t, conn, "SELECT (SELECT sum(amount) FROM big) = (SELECT sum(amount) FROM big WHERE id > 0)", "t")
			pgtest.Want(t, conn, "SELECT sum(amount) = (SELECT sum(amount) FROM big) FROM big WHERE amount <= (SELECT max(amount) FROM big)", "t")
			pgtest.Exec(t, conn, "COMMIT")
		}
	}
	pgtest.Must(t, <-done)
}

func TestAJoinShipsInABlockAndSeesEachCommitWhole(t *testing.T) {
	t.Parallel()
	r := placeWarehouse(t, server.Config{})
	conn := r.Connect(t)
	const join = "SELECT big.amount FROM apart JOIN big ON big.id = big_id WHERE apart.id IN (1, 2, 3) ORDER BY 1"
	pgtest.Exec(t, conn, "BEGIN; UPDATE apart SET big_id = 5 WHERE id = 2")
	pgtest.Want(t, conn, join, "21", "35", "63")
	for _, sent := range routing(t, conn, ", ANALYZE", join).Traffic {
		if sent.Rows > 9 {
			t.Errorf("%s sent %d rows", sent.Database, sent.Rows)
		}
	}
	pgtest.Exec(t, conn, "ROLLBACK; UPDATE big SET kind = -1 WHERE id IN (3, 6, 9)")

	// Each commit points a row of apart at another row of big, and moves the mark there.
	var writer errgroup.Group
	done := make(chan struct{})
	writer.Go(func() error {
		defer close(done)
		var moves []string
		for from, to := 3, 100; to < 200; from, to = to, to+1 {
			moves = append(moves, fmt.Sprintf(`UPDATE big SET kind = 0 WHERE id = %d; UPDATE big SET kind = -1 WHERE id = %d;
				UPDATE apart SET big_id = %[2]d WHERE id = 1`, from, to))
		}
		return fixtures.Exec(t.Context(), r.URL, moves...)
	})
	pgtest.Exec(t, conn, "BEGIN")
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		pgtest.Want(t, conn, "SELECT kind FROM apart JOIN big ON big.id = big_id WHERE apart.id IN (1, 2, 3)", "-1", "-1", "-1")
	}
	pgtest.Must(t, writer.Wait())
}
