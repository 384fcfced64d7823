package e2e

import (
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestDDLFollowsATableThatIsLeavingHome(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.LogicalCluster(t, 1), server.Config{})
	m, reader, migrator, other, home := newMover(t, r.URL), r.Connect(t), r.Connect(t), r.Connect(t), pgtest.Connect(t, r.Home.URL)
	for table, ddl := range map[string]string{"a": "CREATE INDEX ON a (n)", "b": "CREATE INDEX CONCURRENTLY ON b (n)", "c": "ALTER TABLE c ADD note text"} {
		named := func(sql string) string { return strings.ReplaceAll(sql, "?", table) }
		m.call(t, named("CREATE TABLE ? (id integer PRIMARY KEY, n integer); INSERT INTO ? VALUES (1, 1)"))
		pgtest.Exec(t, reader, named("BEGIN; TABLE ?"))
		moved := pgtest.Background(t, m.PgConn, alwaysOnline+named("CALL shunt.move_table('?', 't1')"))
		pgtest.Await(t, other, "SELECT phase FROM shunt.moves", "switching")
		altered := pgtest.Background(t, migrator, ddl)
		awaitWaiter(t, "advisory", home)
		pgtest.Exec(t, other, named("UPDATE ? SET n = 2"))
		pgtest.Exec(t, reader, "COMMIT")
		pgtest.Must(t, <-moved)
		pgtest.Must(t, <-altered)
		pgtest.Want(t, other, named("SELECT n FROM ?"), "2")
	}
	pgtest.Want(t, pgtest.Connect(t, r.Targets[0].URL), "SELECT count(*) FROM pg_indexes WHERE indexname IN ('a_n_idx', 'b_n_idx'); SELECT count(note) FROM c", "2", "0")
	requireTidy(t, r.Cluster)
}

func TestDDLThatAMoveOvertakesFails(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 1)
	m, migrator, reader, home := newMover(t, r.URL), r.Connect(t), r.Connect(t), pgtest.Connect(t, r.Home.URL)
	m.call(t, "CREATE TABLE busy (); CREATE TABLE t AS SELECT 1 AS n")
	pgtest.Exec(t, reader, "BEGIN; TABLE busy")
	dropped := pgtest.Background(t, migrator, "DROP TABLE busy, t")
	awaitWaiter(t, "relation", home)
	m.call(t, "CALL shunt.move_table('t', 't1')")
	pgtest.Exec(t, reader, "COMMIT")
	pgtest.WantCode(t, <-dropped, pgerrcode.SerializationFailure)
	pgtest.Want(t, migrator, "TABLE t; DROP TABLE busy, t", "1")
	requireTidy(t, r.Cluster)
}

func TestWhatAMoveLeavesIsInNobodysWay(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	m, t1 := newMover(t, r.URL), pgtest.Connect(t, r.Targets[0].URL)
	m.call(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (m mood, n integer); CREATE TABLE same (); CREATE TABLE reused (n integer);
		INSERT INTO a DEFAULT VALUES; CALL shunt.add_mapping('public', '*', 't1')`)
	m.call(t, "CALL shunt.move_table('a', 't2'); CALL shunt.move_table('b', 't2'); CALL shunt.move_table('same', 't2'); CALL shunt.move_table('reused', 't2')")
	pgtest.Exec(t, t1, "INSERT INTO reused VALUES (1)")
	m.call(t, "ALTER TABLE a RENAME TO renamed; DROP TABLE reused")
	m.call(t, "CALL shunt.move_table('renamed', 't1')")
	m.call(t, "ALTER TABLE b DROP m; DROP TYPE mood")
	pgtest.Want(t, m.PgConn, "INSERT INTO renamed DEFAULT VALUES; TABLE renamed", "1", "2")
	pgtest.Want(t, t1, "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1", "renamed", "reused", "same")

	m.call(t, "DROP TABLE same; CREATE TABLE same (n integer)")
	pgtest.Refused(t, m.PgConn, "CREATE TABLE reused ()", pgerrcode.DuplicateTable)

	// The table that is made anew stops the reads that the dropped one did.
	m.call(t, "CALL shunt.distribute_table('b', key => 'n', targets => '{t1,t2}')")
	pgtest.Fails(t, t1, "SET LOCAL shunt.layout_version = 1; TABLE b", pgerrcode.AssertFailure)
	requireTidy(t, r.Cluster)
}

func TestARowThatBreaksANotValidCheckStaysWhereItIs(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 1)
	m := newMover(t, r.URL)
	m.call(t, "CREATE TABLE t AS SELECT -1 AS n; ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0) NOT VALID; CALL shunt.move_table('t', 't1')")
	pgtest.Refused(t, m.PgConn, "CALL shunt.move_table('t', 'home')", pgerrcode.CheckViolation, "NOT VALID")
	m.call(t, "ALTER TABLE t DROP CONSTRAINT positive")
	m.call(t, "CALL shunt.move_table('t', 'home')")
	pgtest.Want(t, m.PgConn, "TABLE t", "-1")
}
