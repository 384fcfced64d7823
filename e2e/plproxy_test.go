package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/server"
)

func TestPLProxy(t *testing.T) {
	t.Parallel()
	r := newProxyRig(t, server.Config{PoolSize: 3})
	for _, test := range []struct {
		name string
		run  func(*proxyRig, *testing.T, *pgconn.PgConn)
	}{
		{"inside the database", (*proxyRig).insideTheDatabase},
		{"errors and notices", (*proxyRig).errorsAndNotices},
		{"forms that are refused", (*proxyRig).refusedForms},
		{"strings from arguments", (*proxyRig).stringsFromArguments},
		{"secrets", (*proxyRig).secrets},
		{"settings", (*proxyRig).settings},
		{"binary parameters", (*proxyRig).binaryParameters},
		{"cancels and timeouts", (*proxyRig).cancelsAndTimeouts},
		{"connections", (*proxyRig).connections},
		{"frequent calls", (*proxyRig).frequentCalls},
		{"no trip to home", (*proxyRig).noTripToHome},
		{"a table as the cluster", (*proxyRig).tableAsCluster},
		{"explain", (*proxyRig).explain},
		{"moves", (*proxyRig).moves},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(r, t, r.Connect(t)) })
	}
}

func (r *proxyRig) insideTheDatabase(t *testing.T, conn *pgconn.PgConn) {
	const says = "does not pass through the router"
	pgtest.Exec(t, conn, "CREATE FUNCTION wrapper() RETURNS integer LANGUAGE sql AS $$ SELECT age_of('user1') $$")
	pgtest.Refused(t, conn, "SELECT wrapper()", "0A000", says)
	pgtest.Refused(t, conn, "DO $$ BEGIN PERFORM * FROM all_users(); EXCEPTION WHEN OTHERS THEN NULL; END $$", "0A000", says)
	home := pgtest.Connect(t, r.Home.URL)
	pgtest.Refused(t, home, "SELECT quoting('a', 1)", "0A000", says)
	pgtest.Refused(t, home, "CREATE FUNCTION unchecked() RETURNS integer LANGUAGE plproxy AS 'nonsense'", "0A000", "only through the router")

	// The partitions' functions of the same names are their own.
	pgtest.Exec(t, conn, `CREATE OR REPLACE FUNCTION age_of(name text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext($1); $$;
		CREATE FUNCTION part() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$; DROP FUNCTION part`)
	pgtest.Want(t, conn, "SELECT sum(age_of('user' || n)), on_two('weighted') FROM generate_series(1, 10) n", "55|0")
}

func (r *proxyRig) errorsAndNotices(t *testing.T, conn *pgconn.PgConn) {
	err := pgtest.Fails(t, conn, "CREATE FUNCTION bad() RETURNS integer LANGUAGE plproxy AS $$CLUSTER 'a';\nRUN OFF;$$", "XX000")
	if !strings.Contains(err.Message, `public.bad(0): line 2: syntax error at or near "OFF"`) || err.InternalQuery[err.InternalPosition-1:] != "OFF;" {
		t.Errorf("got %#v", err)
	}
	config := pgtest.Config(t, r.URL)
	var notices []string
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notices = append(notices, n.Severity+" "+n.Message) }
	err = pgtest.Fails(t, pgtest.ConnectConfig(t, config), "SELECT fails('23514')", "23514")
	_, database, _ := strings.Cut(r.conninfos[0], "dbname=")
	prefix := "public.fails(1): [" + database + "] REMOTE "
	pgtest.SameRows(t, append(notices, err.Message, err.Detail, err.Hint),
		[]string{"NOTICE " + prefix + "NOTICE: about to fail", prefix + "ERROR: as asked", "Remote detail: in detail", "Remote hint: a hint"})
}

func (r *proxyRig) refusedForms(t *testing.T, conn *pgconn.PgConn) {
	for sql, why := range map[string]string{
		"SELECT * FROM people, note(id) LIMIT 1":                                                         "LIMIT",
		"SELECT note(id) IN (1, id) FROM local":                                                          "several times",
		"SELECT * FROM (SELECT note(id) FROM local) s WHERE note > 1 LIMIT 1":                            "LIMIT",
		"SELECT note(id) FROM local ORDER BY id FETCH FIRST ROW WITH TIES":                               "WITH TIES",
		"SELECT * FROM people p JOIN local l ON note(p.id) = l.id":                                       "ON",
		"SELECT (SELECT note(id) FROM people p WHERE p.id = l.id) FROM local l":                          "subquery",
		"SELECT CASE WHEN id > 9 THEN (SELECT note(1)) END FROM local":                                   "subquery",
		"SELECT * FROM ROWS FROM (note_set(1), generate_series(1, 2))":                                   "ROWS FROM",
		"UPDATE people SET team = note(id)":                                                              "changes",
		"INSERT INTO local VALUES (7) RETURNING note(id)":                                                "changes",
		"WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT note(n + 1) FROM r WHERE n < 3) TABLE r":     "recursive",
		"WITH gone AS (DELETE FROM local RETURNING id) SELECT note(id) FROM gone":                        "exactly once",
		"CREATE PROCEDURE proxied() LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 1; $$; CALL proxied();": "procedure",
	} {
		pgtest.Refused(t, conn, sql, "0A000", why)
	}
	pgtest.Refused(t, conn, "SELECT note(1)"+strings.Repeat(", note(1)", stage.MaxCalls), "54001", "VALUES")
	pgtest.Fails(t, pgtest.Connect(t, pgtest.As(t, r.URL, url.User("proxy_bob"))), "SELECT note(1), (SELECT count(*) FROM people)", "42501")
	pgtest.Want(t, conn, "SELECT * FROM noted()")
}

func (r *proxyRig) settings(t *testing.T, conn *pgconn.PgConn) {
	const shown = "SELECT setting('TimeZone'), setting('DateStyle'), setting('work_mem')"
	pgtest.Exec(t, conn, "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'; SET work_mem = '9MB'")
	pgtest.Want(t, conn, shown, "Asia/Tokyo|German, DMY|4MB")
	pgtest.Want(t, conn, "SELECT t2, d2 FROM echo_plain(NULL, NULL, '01.02.2020 12:00', NULL, '03.04.2020', NULL)", "01.02.2020 12:00:00 JST|03.04.2020")

	// What a call leaves on a connection reaches no other client, and does not change how values are written.
	other := r.Connect(t)
	pgtest.Exec(t, other, "SELECT set_setting('work_mem', '7MB'), set_setting('TimeZone', 'Asia/Kabul')")
	pgtest.Want(t, other, "SELECT setting('TimeZone')", "UTC")
	pgtest.Exec(t, other, "SELECT set_setting('work_mem', '7MB')")
	pgtest.Want(t, r.Connect(t), shown, "UTC|ISO, MDY|4MB")

	want := pgtest.Rows(t, other, "SELECT on_hashtext('ü'), on_hashtext('öä'), on_hashtext('ß')")
	pgtest.Exec(t, other, "SET client_encoding = 'LATIN1'")
	pgtest.Want(t, other, "SELECT on_hashtext('\xfc'), on_hashtext('\xf6\xe4'), on_hashtext('\xdf')", want...)
	pgtest.Want(t, other, "SELECT s FROM outs('\xfc')", "\xfc")
	pgtest.Want(t, other, "SELECT right(quoting('a', 1), 2), length(note('\xfc')), (SELECT count(*) FROM noted())", "|\xe9|1|1")
	pgtest.Exec(t, other, "CREATE FUNCTION accented(\xe0 text, OUT \xe9 text, OUT b int) LANGUAGE plproxy AS "+
		"$$ CLUSTER 'four'; RUN ON hashtext(\xe0 || '\xfc'); SELECT 1 AS b, \xe0 || '\xf6' AS \xe9; $$")
	pgtest.Want(t, other, "SELECT \xe9, b FROM accented('\xdf')", "\xdf\xf6|1")
	pgtest.Want(t, other, "SELECT (accented(chr(n))).\xe9 FROM generate_series(228, 228) n", "\xe4\xf6")
	pgtest.Want(t, conn, `SELECT é FROM accented('ß')`, "ßö")

	const table = "\x95\\" // in SJIS, one character whose second byte is a backslash's
	pgtest.Exec(t, other, "SET client_encoding = 'SJIS'")
	pgtest.Want(t, other, "SELECT substr(s, 2) FROM split_number(ARRAY['"+table+"', 'a']) s", "{"+table+",a}")
}

func (r *proxyRig) binaryParameters(t *testing.T, _ *pgconn.PgConn) {
	conn, err := pgx.Connect(t.Context(), r.URL)
	pgtest.Must(t, err)
	defer conn.Close(t.Context())
	for n := range int32(6) {
		var direct, hashed, age int32
		var name string
		pgtest.Must(t, conn.QueryRow(t.Context(), "SELECT on_bigint('four', $1)", n).Scan(&direct))
		pgtest.Must(t, conn.QueryRow(t.Context(), "SELECT * FROM on_printed($1::integer)", n).Scan(&hashed))
		pgtest.Must(t, conn.QueryRow(t.Context(), "SELECT name, age FROM reordered($1)", fmt.Sprint("user", n+1)).Scan(&name, &age))
		pgtest.Want(t, conn.PgConn(), fmt.Sprintf("SELECT %d & 3, hashtext('%[1]d') & 3, 'user' || %[1]d + 1, %[1]d + 1", n),
			fmt.Sprintf("%d|%d|%s|%d", direct, hashed, name, age))
	}
}

func (r *proxyRig) explain(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Want(t, conn, "EXPLAIN (ROUTING) SELECT * FROM note('a')",
		`Call on t1: public.note runs on any one of cluster "one"`, `    SELECT "r"::pg_catalog.text FROM public.note($1::pg_catalog.text) r`)
	report, err := r.Server.Explain(t.Context(), "SELECT * FROM on_smallint($1)", []string{"5"})
	pgtest.Must(t, err)
	pgtest.SameRows(t, append(report.Targets, report.Plan.Kind), []string{"t2", "call"})

	lines := strings.Join(pgtest.Rows(t, conn, "EXPLAIN SELECT sum(note(id)), (SELECT count(*) FROM on_all('four')) FROM people"), "\n")
	for _, want := range []string{"Finish at home", "Call on t1 into $", "Call on what each call chooses", "Gather from t1, t2"} {
		if !strings.Contains(lines, want) {
			t.Errorf("no %q in\n%s", want, lines)
		}
	}
	pgtest.Want(t, conn, "SELECT * FROM noted()")
	if traffic := routing(t, conn, ", ANALYZE", "SELECT * FROM all_users()").Traffic; len(traffic) != 4 {
		t.Errorf("got %+v", traffic)
	}
}
