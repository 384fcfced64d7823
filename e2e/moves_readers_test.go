package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// The keys below 100 are on t1, but for partition 1, which has those from 50 and is the one to move.
const shelves = `CREATE TABLE t (id integer PRIMARY KEY, n integer); INSERT INTO t SELECT generate_series(1, 150), 1;
	CALL shunt.distribute_table('t', method => 'range', key => 'id', bounds => '{50,100}', targets => '{t1,t1,t2}')`

const moveShelf = alwaysOnline + "CALL shunt.move_partition('t', 1, 't2')"

func TestAPausedRouterNeverAnswersByTheOldLayout(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.LogicalCluster(t, 2), server.Config{})
	m := newMover(t, r.URL)
	m.call(t, shelves)
	behind, home := *r.Cluster, tap(t, r.Home.URL)
	behind.Home.URL = home.url
	stale := routertest.Serve(t, &behind, server.Config{})

	// Each has a plan on its targets, and one has a snapshot, before the router stops hearing from home.
	reads := map[string]string{"SELECT sum(n) FROM t": "201", "SELECT n FROM t WHERE id = 70": "2", "SELECT count(*) FROM t WHERE id > 99": "51"}
	conns, repeatable := map[string]*pgconn.PgConn{}, stale.Connect(t)
	for sql := range reads {
		conns[sql] = stale.Connect(t)
		_, err := conns[sql].Prepare(t.Context(), "s", sql, nil)
		for i := 0; i < 8 && err == nil; i++ {
			err = conns[sql].ExecPrepared(t.Context(), "s", nil, nil, nil).Read().Err
		}
		pgtest.Must(t, err)
	}
	executing := stale.Connect(t)
	pgtest.Exec(t, executing, "PREPARE p AS SELECT sum(n) FROM t WHERE id > $1")
	pgtest.Exec(t, executing, "EXECUTE p(0)")
	pgtest.Exec(t, repeatable, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	reached, resume := pause(t, home, "shunt.settled")
	<-reached
	m.call(t, moveShelf)
	m.call(t, "UPDATE t SET n = 2 WHERE id BETWEEN 50 AND 100")

	var asking sync.WaitGroup
	for sql, want := range reads {
		asking.Go(func() {
			result := conns[sql].ExecPrepared(t.Context(), "s", nil, nil, nil).Read()
			if result.Err != nil || string(result.Rows[0][0]) != want {
				t.Errorf("%s gave %q, %v", sql, result.Rows, result.Err)
			}
		})
	}
	time.AfterFunc(300*time.Millisecond, resume)
	defer asking.Wait()
	pgtest.Want(t, executing, "EXECUTE p(0)", "201")
	pgtest.Refused(t, repeatable, "SELECT count(*) FROM t", pgerrcode.SerializationFailure)
}

func TestAMoveWaitsForOpenCursorsAndWriters(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.LogicalCluster(t, 2), server.Config{})
	m, reader, other := newMover(t, r.URL), r.Connect(t), r.Connect(t)
	m.call(t, shelves)
	pgtest.Want(t, reader, "BEGIN; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY id; FETCH c", "1")
	moved := pgtest.Background(t, m.PgConn, moveShelf)
	pgtest.Await(t, other, "SELECT phase FROM shunt.moves", "switching")
	pgtest.Want(t, other, "SELECT tables, sources, targets, online, rows_copied FROM shunt.moves", "{public.t}|{t1}|{t2}|t|50")
	pgtest.Want(t, other, "DELETE FROM t WHERE id = 60; SELECT count(*) FROM t", "149")
	if rest := pgtest.Rows(t, reader, "FETCH ALL FROM c; UPDATE t SET n = 7 WHERE id = 70; COMMIT"); len(rest) != 149 {
		t.Errorf("the cursor gave %d more rows", len(rest))
	}
	pgtest.Must(t, <-moved)
	pgtest.Want(t, pgtest.Connect(t, r.Targets[1].URL), "SELECT count(*), sum(n) FROM t", "100|106")
	if said := strings.Join(m.notices, "\n"); !strings.Contains(said, "50 of 50 rows") || !strings.Contains(said, "rows/s, 0s left") {
		t.Errorf("the notices were:\n%s", said)
	}

	// A cancel undoes it, however far it has come.
	pgtest.Exec(t, reader, "BEGIN; TABLE t")
	moved = pgtest.Background(t, m.PgConn, "CALL shunt.move_table('t', 'home')")
	pgtest.Await(t, other, "SELECT phase FROM shunt.moves", "switching")
	pgtest.Must(t, m.CancelRequest(t.Context()))
	pgtest.WantCode(t, <-moved, pgerrcode.QueryCanceled)
	pgtest.Refused(t, m.PgConn, "SET LOCAL lock_timeout = '300ms'; CALL shunt.move_table('t', 't1')", pgerrcode.LockNotAvailable)
	pgtest.Want(t, other, "SELECT count(*) FROM t; SELECT sum(rows), min(bytes) FROM shunt.partitions", "149", "149|1568")
	requireTidy(t, r.Cluster)
}

func TestAMoveEndsIdleTransactions(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	m, reader, writer := newMover(t, r.URL), r.Connect(t), r.Connect(t)
	m.call(t, shelves)
	pgtest.Exec(t, reader, "BEGIN; DECLARE c CURSOR FOR SELECT id FROM t ORDER BY id; FETCH c")
	pgtest.Exec(t, writer, "BEGIN; UPDATE t SET n = 0 WHERE id = 70")
	if said := m.call(t, "CALL shunt.move_partition('t', 1, 't2')"); !strings.Contains(said, "waiting for process") {
		t.Errorf("the notices were:\n%s", said)
	}
	pgtest.Refused(t, reader, "FETCH ALL FROM c", pgerrcode.SerializationFailure)
	pgtest.Refused(t, writer, "COMMIT", pgerrcode.SerializationFailure)
	pgtest.Want(t, writer, "SELECT sum(n) FROM t", "150")
}

func TestOnlyStatementsThatSpanTargetsWaitForTheSweep(t *testing.T) {
	t.Parallel()
	c := routertest.LogicalCluster(t, 2)
	source := tap(t, c.Targets[0].URL)
	c.Targets[0].URL = source.url
	r := routertest.Ready(t, c, server.Config{})
	m, conn := newMover(t, r.URL), r.Connect(t)
	m.call(t, shelves)
	reached, resume := pause(t, source, "DELETE FROM ONLY")
	moved := pgtest.Background(t, m.PgConn, moveShelf)
	<-reached
	pgtest.Want(t, conn, "UPDATE t SET n = 5 WHERE id = 70; INSERT INTO t VALUES (0, 1), (200, 1); SELECT sum(n) FROM t WHERE id < 50", "50")
	time.AfterFunc(200*time.Millisecond, resume)
	pgtest.Want(t, conn, "SELECT count(*), sum(n) FROM t", "152|156")
	pgtest.Must(t, <-moved)
}

func TestAnOldSnapshotNeverFindsAMovedTableEmpty(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	m := r.Connect(t)
	pgtest.Exec(t, m, shelves+`; CREATE VIEW v AS TABLE t; CREATE TABLE other (); CREATE MATERIALIZED VIEW summary AS SELECT count(*) FROM t WITH NO DATA;
		CREATE FUNCTION size() RETURNS bigint STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM t); END'`)
	const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ;"
	readers, exporter, importer := map[string]*pgconn.PgConn{}, r.Connect(t), r.Connect(t)
	for _, sql := range []string{"TABLE t", "TABLE v", "SELECT size()", "COPY t TO STDOUT", "DO 'BEGIN PERFORM size(); END'", "REFRESH MATERIALIZED VIEW summary"} {
		readers[sql] = r.Connect(t)
		pgtest.Exec(t, readers[sql], begin+"TABLE other")
	}
	snapshot := pgtest.Rows(t, exporter, begin+"SELECT pg_export_snapshot()")[0]
	pgtest.Exec(t, m, "CALL shunt.move_table('t', 'home')")
	for sql, reader := range readers {
		pgtest.Exec(t, reader, "TABLE other")
		pgtest.Refused(t, reader, sql, pgerrcode.SerializationFailure)
	}
	pgtest.Refused(t, importer, begin+"SET TRANSACTION SNAPSHOT '"+snapshot+"'; TABLE t", pgerrcode.SerializationFailure)
}
