package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// outagePatience is the connect_timeout of newOutage's databases.
const outagePatience = 2 * time.Second

// newOutage returns a router with threeTables and copiedAndSpread, and the wiretaps before home, t1 and t2.
func newOutage(t *testing.T) (*routertest.Router, []*wiretap) {
	c := routertest.Cluster(t, 2)
	var taps []*wiretap
	for i, db := range c.Databases() {
		taps = append(taps, tap(t, db.URL))
		db.URL = taps[i].url + "&connect_timeout=2"
	}
	r := routertest.Ready(t, c, server.Config{})
	r.URL = strings.TrimSuffix(r.URL, "&connect_timeout=2")
	pgtest.Exec(t, r.Connect(t), threeTables+";"+copiedAndSpread)
	return r, taps
}

// lacks requires a statement to fail soon, with no rows, for want of a database.
func lacks(t *testing.T, conn *pgconn.PgConn, sql, database string) {
	t.Helper()
	began := time.Now()
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	if err == nil || !pgerrcode.IsConnectionException(sqlerr.From(err).Code) || !strings.Contains(sqlerr.From(err).Message, database) {
		t.Errorf("%s\ngave %v, want a connection error that names %s", sql, err, database)
	}
	if len(results) > 0 && len(results[len(results)-1].Rows) > 0 {
		t.Errorf("%s\ngave part of an answer", sql)
	}
	if took := time.Since(began); took >= outagePatience {
		t.Errorf("%s\ntook %s to fail", sql, took)
	}
}

func goesOnWithoutT2(t *testing.T, r *routertest.Router, conn *pgconn.PgConn) {
	for range 20 {
		pgtest.Want(t, conn, "SELECT n FROM c", "0")
	}
	for _, sql := range []string{"SELECT * FROM b", "SELECT * FROM d", "SELECT count(*) FROM d", "UPDATE c SET n = 1", "UPDATE a SET n = 9; UPDATE b SET n = 9"} {
		lacks(t, conn, sql, `"t2"`)
	}
	pgtest.Want(t, r.Connect(t), "UPDATE a SET n = 1; UPDATE h SET n = 1; SELECT a.n + h.n + c.n FROM a, h, c", "2")
	pgtest.Want(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT n FROM a; SELECT n FROM c; COMMIT", "1", "0")
}

func TestWhatDoesNotNeedADeadTargetGoesOn(t *testing.T) {
	t.Parallel()
	r, taps := newOutage(t)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, sums)
	taps[2].setDown(true)
	goesOnWithoutT2(t, r, conn)
	taps[2].setDown(false)
	awaitService(t, conn, sums)
	pgtest.Want(t, conn, sums, "1|1|0")
}

func TestASilentTargetIsGivenUpAndASlowOneIsNot(t *testing.T) {
	t.Parallel()
	r, taps := newOutage(t)
	conn, slow, reader, writer := r.Connect(t), r.Connect(t), r.Connect(t), r.Connect(t)
	pgtest.Exec(t, writer, "BEGIN; UPDATE b SET n = 5")
	pgtest.Exec(t, reader, "BEGIN; SELECT n FROM b")
	slept := pgtest.Background(t, slow, "SELECT pg_sleep(6) FROM a")
	thaw := taps[2].freeze(t)
	var copies []<-chan error
	for range 8 { // some of these begin on t2
		copies = append(copies, pgtest.Background(t, r.Connect(t), "SELECT n FROM c"))
	}
	for code, result := range map[string]<-chan error{
		pgerrcode.ConnectionFailure:            pgtest.Background(t, reader, "SELECT n FROM b"),
		pgerrcode.TransactionResolutionUnknown: pgtest.Background(t, writer, "COMMIT"),
	} {
		select {
		case err := <-result:
			if pgtest.Code(err) != code || !strings.Contains(err.Error(), `"t2"`) {
				t.Errorf("got %v, want %s with the target's name", err, code)
			}
		case <-time.After(5 * outagePatience):
			t.Fatal("a statement hangs with its target")
		}
	}
	for _, result := range append(copies, slept) {
		pgtest.Must(t, <-result)
	}
	goesOnWithoutT2(t, r, conn)
	thaw()
	awaitService(t, conn, sums)
}

func TestWhatGoesOnWithoutHome(t *testing.T) {
	t.Parallel()
	r, taps := newOutage(t)
	conn, pinned := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, pinned, "SELECT pg_advisory_lock(1)")
	pgtest.Exec(t, pinned, "SELECT n FROM a")
	const spanning = "UPDATE a SET n = 5; UPDATE b SET n = 5"
	works := func(n string) {
		t.Helper()
		pgtest.Want(t, conn, "BEGIN; SET LOCAL work_mem = '5MB'; UPDATE a SET n = "+n+"; SAVEPOINT s; SELECT n FROM a; COMMIT", n)
		pgtest.Want(t, conn, "UPDATE d SET n = "+n+" WHERE id = 2 RETURNING n", n)
		pgtest.Want(t, conn, "SELECT n FROM c", "0")
		pgtest.Within(t, 5*time.Second, "the targets are known to have no commit under way", func() bool { return pgtest.Try(t, conn, "TABLE d") == nil })
		pgtest.Want(t, conn, "SELECT n FROM d ORDER BY id LIMIT 2", "0", n)
		pgtest.Want(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT n FROM a; SELECT n FROM b; COMMIT", n, "5")
	}
	pgtest.Exec(t, conn, spanning+"; SELECT n FROM h")
	works("1")
	pgtest.Exec(t, conn, spanning)

	taps[0].setDown(true)
	works("2")
	for _, sql := range []string{"SELECT n FROM h", "SELECT n AS new_shape FROM a"} {
		lacks(t, conn, sql, "home")
	}
	if err := pgtest.Try(t, conn, spanning); err == nil {
		t.Error("a commit that spans targets did without home")
	}
	if _, err := pgconn.Connect(t.Context(), r.URL); pgtest.Code(err) != pgerrcode.CannotConnectNow {
		t.Errorf("a login gave %v", err)
	}
	if pgtest.Try(t, pinned, "SELECT n FROM a") == nil {
		t.Error("a session has outlasted its advisory lock")
	}

	taps[2].setDown(true)
	for range 20 {
		pgtest.Want(t, conn, "SELECT n FROM c", "0")
	}
	pgtest.Want(t, conn, "SELECT n FROM a", "2")
	taps[2].setDown(false)
	taps[0].setDown(false)
	awaitService(t, conn, sums)
	pgtest.Want(t, conn, sums, "0|2|5")
}

func TestADeadTarget(t *testing.T) {
	t.Parallel()
	mortal := pgtest.Start(t, fixtures.Options{})
	c := routertest.ClusterOn(t, pgtest.Shared(t, 0), pgtest.Shared(t, 1), mortal)
	r := routertest.Ready(t, c, server.Config{})
	differingCopies(t, r)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE d AS SELECT generate_series(1, 50) AS id; CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}')`)
	pgtest.Want(t, conn, "SELECT count(*) FROM d", "50")

	pgtest.Must(t, mortal.Stop())
	time.Sleep(100 * time.Millisecond) // a connection that has only just been used is trusted
	for range 10 {
		pgtest.Want(t, conn, "SELECT place FROM tab_dup", "tab_dup on t1")
	}
	pgtest.Refused(t, conn, "SELECT * FROM tab2", pgerrcode.SQLClientUnableToEstablishSQLConnection, `"t2"`)
	pgtest.Refused(t, conn, "SELECT count(*) FROM d", pgerrcode.SQLClientUnableToEstablishSQLConnection, `"t2"`)
	pgtest.Want(t, conn, "SELECT place FROM tab1", "tab1 on t1")

	pgtest.Must(t, mortal.Resume(t.Context()))
	pgtest.Want(t, conn, "SELECT count(*) FROM d", "50")
}
