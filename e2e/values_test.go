package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestAParameterThatNamesTheClockIsReadOnce(t *testing.T) {
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE DOMAIN moment AS timestamptz; CREATE DOMAIN word AS text;
		CREATE TABLE c (at timestamptz, m moment, span tstzrange, day date, w word); CREATE TABLE d (at timestamptz, also timestamptz);
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.distribute_table('d', key => 'at', targets => '{t1,t2}')`)
	run := func(sql string, values ...string) {
		var params [][]byte
		for _, value := range values {
			params = append(params, []byte(value))
		}
		pgtest.Must(t, conn.ExecParams(t.Context(), sql, params, nil, nil, nil).Read().Err)
	}
	run("INSERT INTO c VALUES ($1, $2, $3, $4, $5)", "now", " NOW ", "[now,)", "tomorrow", "now")
	pgtest.Want(t, conn, "SELECT at = m, at = lower(span), day - at::date, w FROM c", "t|t|1|now")
	pgtest.Want(t, pgtest.Connect(t, r.Targets[0].URL), "TABLE c", pgtest.Rows(t, pgtest.Connect(t, r.Targets[1].URL), "TABLE c")...)

	run("INSERT INTO d VALUES ($1, now()), ($1, now())", "now")
	pgtest.Want(t, conn, "SELECT count(DISTINCT at), bool_and(at = also) FROM d", "1|t")

	pgtest.Exec(t, conn, "SET TIME ZONE 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'")
	pgtest.Exec(t, conn, "BEGIN; TABLE c")
	run("UPDATE c SET at = $1, m = $2", "now", "today")
	pgtest.Want(t, conn, "SELECT at = now(), m = current_date FROM c; COMMIT", "t|t")
}

func TestLastValFollowsTheLastSequence(t *testing.T) {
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
