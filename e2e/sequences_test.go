package e2e

import (
	"net/url"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestSequencesAndTheClock(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	a, b := r.Connect(t), r.Connect(t)
	pgtest.Want(t, a, "INSERT INTO d (id) VALUES (101) RETURNING n", "101")
	pgtest.Want(t, a, "SELECT lastval(), currval('d_n_seq')", "101|101")
	pgtest.Want(t, a, "INSERT INTO m (body) VALUES ('x') RETURNING id; SELECT lastval(); SELECT currval('m_id_seq')", "1", "1", "1")
	pgtest.Fails(t, b, "SELECT currval('m_id_seq')", pgerrcode.ObjectNotInPrerequisiteState)
	pgtest.Want(t, b, "SELECT setval(pg_get_serial_sequence('m', 'id'), 40); INSERT INTO m DEFAULT VALUES RETURNING id", "40", "41")

	pgtest.Want(t, a, "SELECT count(DISTINCT now()), count(DISTINCT t) FROM (SELECT now() AS t FROM d) s", "1|1")
	times := pgtest.Rows(t, a, "BEGIN; SELECT now(); INSERT INTO m (body) VALUES ('y') RETURNING at; SELECT DISTINCT current_timestamp FROM d; COMMIT")
	if len(times) != 3 || times[1] != times[0] || times[2] != times[0] {
		t.Errorf("one transaction saw the times %q", times)
	}
}

func TestCurrvalAfterManyDrawsIsRightOrAnError(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	a, b := r.Connect(t), r.Connect(t)
	const insert = "INSERT INTO m DEFAULT VALUES RETURNING id"
	for range 100 {
		pgtest.Exec(t, a, insert)
	}
	pgtest.Exec(t, b, insert)
	pgtest.Fails(t, a, "SELECT currval('m_id_seq')", "55000")
	id := pgtest.Rows(t, a, insert)
	pgtest.Exec(t, b, insert)
	pgtest.Want(t, a, "SELECT lastval()", id...)
}

func TestLastValFollowsTheLastSequence(t *testing.T) {
	t.Parallel()
	conn := spread(t, server.Config{}).Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE h (id serial, n bigint); CREATE TABLE k (id bigint, r float);
		CALL shunt.distribute_table('k', key => 'id', targets => '{t1,t2}')`)
	pgtest.Exec(t, conn, "SELECT setval('m_id_seq', 41)")
	const home, target = "INSERT INTO h DEFAULT VALUES;", "INSERT INTO m DEFAULT VALUES;"
	pgtest.Exec(t, conn, "BEGIN;"+home+target)
	for _, sql := range []string{
		"INSERT INTO k VALUES (lastval()) RETURNING id",
		"INSERT INTO k VALUES (lastval()) RETURNING id",
		"INSERT INTO k VALUES (floor(random())); SELECT lastval()",
		"INSERT INTO h VALUES (0, lastval()) RETURNING n",
		"SELECT currval('h_id_seq') * 0 + lastval()",
		"SELECT id FROM d WHERE id = lastval()",
		"SELECT max(lastval()) FROM d",
		"UPDATE m SET body = lastval() RETURNING body",
		"DECLARE c CURSOR FOR SELECT lastval FROM (SELECT lastval()) s; FETCH c",
		"SELECT * FROM lastval()",
		"SELECT lastval.lastval FROM lastval()",
	} {
		pgtest.Want(t, conn, sql, "42")
	}
	pgtest.Want(t, conn, home+"INSERT INTO k VALUES (lastval()) RETURNING id; SELECT lastval()", "2", "2")
	pgtest.Want(t, conn, "INSERT INTO h (n) VALUES (lastval()) RETURNING n; COMMIT", "3")
	pgtest.Exec(t, conn, target)
	pgtest.Want(t, conn, "INSERT INTO k VALUES (lastval()) RETURNING id", "43")
	pgtest.Exec(t, conn, "EXPLAIN (ROUTING) SELECT lastval() FROM d")
	pgtest.Exec(t, conn, "EXPLAIN SELECT lastval()")

	// In PostgreSQL these see the new row's own id.
	pgtest.Refused(t, conn, "INSERT INTO h (n) VALUES (lastval())", pgerrcode.FeatureNotSupported, "currval")
	pgtest.Refused(t, conn, home+"INSERT INTO m (body) VALUES (lastval())", pgerrcode.FeatureNotSupported, "lastval")
}

func TestAnIdentityNeedsNoPrivilegeOnItsSequence(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), `CREATE ROLE typist LOGIN; CREATE ROLE visitor LOGIN; CREATE TABLE d (id bigint GENERATED ALWAYS AS IDENTITY, n integer);
		GRANT SELECT, INSERT ON d TO typist; CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}')`)
	typist := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("typist")))
	pgtest.Want(t, typist, "INSERT INTO d (n) VALUES (1), (2) RETURNING id; INSERT INTO d (n) SELECT 3 RETURNING id", "1", "2", "3")
	pgtest.Fails(t, typist, "INSERT INTO d VALUES (9, 9)", pgerrcode.GeneratedAlways)
	pgtest.Fails(t, pgtest.Connect(t, pgtest.As(t, r.URL, url.User("visitor"))), "SELECT shunt.next_identity('d_id_seq')", pgerrcode.InsufficientPrivilege)
}

func TestHomesCopyOfASequenceStaysRetired(t *testing.T) {
	t.Parallel()
	r, conn := placedLibrary(t, onOneTarget+"CREATE SEQUENCE local")
	home := pgtest.Connect(t, r.Home.URL)
	for _, sql := range []string{
		"DO $$ BEGIN PERFORM setval('books_id_seq', 5); END $$",
		"DO $$ BEGIN ALTER SEQUENCE books_id_seq RESTART; END $$",
		"SELECT setval(oid::regclass, 1000) FROM pg_class WHERE relname = 'books_id_seq'",
	} {
		pgtest.Refused(t, conn, sql, pgerrcode.FeatureNotSupported)
		pgtest.Fails(t, home, "SELECT nextval('books_id_seq')", pgerrcode.SequenceGeneratorLimitExceeded)
	}
	pgtest.Exec(t, conn, "DO $$ BEGIN PERFORM setval('local', 5); END $$")
	pgtest.Want(t, conn, "SELECT setval('books_id_seq', 40)", "40")
	pgtest.Exec(t, conn, "ALTER SEQUENCE books_id_seq RESTART 50")
	pgtest.Want(t, conn, "INSERT INTO books (author) VALUES (1) RETURNING id", "50")
}
