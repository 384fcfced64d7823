package e2e

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/server"
)

func TestPLProxyIsTheRealOne(t *testing.T) {
	t.Parallel()
	r, oracle := newProxyRig(t, server.Config{}), realProxy(t)
	pgtest.Must(t, fixtures.Exec(t.Context(), oracle, r.fill(proxyScript(t, "proxy.sql"))))
	pgtest.Want(t, pgtest.Connect(t, oracle), "SELECT count(*) FROM pg_extension WHERE extname = 'plproxy'", "1")
	pgtest.Want(t, r.Connect(t), "SELECT count(*) FROM pg_proc WHERE probin ~ 'plproxy'", "0")

	cases := pgtest.Cases(t, testdata, "testdata/plproxy/cases/*.sql")
	for _, c := range cases {
		for i := range c.Statements {
			c.Statements[i].SQL = r.fill(c.Statements[i].SQL)
		}
	}
	pgtest.Same(t, oracle, r.URL, cases...)

	// Each dump is loaded by psql, and must then answer as the oracle does.
	calls := slices.DeleteFunc(cases, func(c compare.Case) bool {
		return !slices.Contains([]string{"all", "roles", "explicit select", "under aggregates and joins"}, c.Name)
	})
	for name, source := range map[string]string{"a dump of the real one": oracle, "a dump through the router": r.URL} {
		t.Run(name, func(t *testing.T) {
			fresh := routertest.Serve(t, routertest.Cluster(t, 0), server.Config{})
			pgtest.Run(t, pgtest.Run(t, "", "pg_dump", source), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", fresh.URL)
			pgtest.SameIn(t, compare.Extended, oracle, fresh.URL, calls...)
		})
	}
	t.Run("a dump restores with no router", func(t *testing.T) {
		plain := routertest.Reference(t)
		pgtest.Run(t, pgtest.Run(t, "", "pg_dump", r.URL), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", plain)
		pgtest.Refused(t, pgtest.Connect(t, plain), "SELECT age_of('user1')", "0A000", "router")
	})
	list := []string{"--no-psqlrc", "--no-align", `--command=\df public.o*`}
	if got, want := pgtest.Run(t, "", "psql", append(list, r.URL)...), pgtest.Run(t, "", "psql", append(list, oracle)...); got != want {
		t.Errorf("\\df gave\n%s\nwant\n%s", got, want)
	}
}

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

func (r *proxyRig) stringsFromArguments(t *testing.T, conn *pgconn.PgConn) {
	for _, function := range []string{"by_argument", "by_passing"} {
		pgtest.Refused(t, conn, r.fill("SELECT "+function+"('@2@')"), "42501", "registered target")
		for _, setting := range []string{"passfile=pgpass", "service=a", "sslkey=a", "sslrootcert=a", "options=''-c role=postgres''"} {
			pgtest.Refused(t, conn, r.fill("SELECT "+function+"('@0@ "+setting+"')"), "42501", "keyword")
		}
	}
	pgtest.Want(t, conn, "SELECT by_string(), by_function(2)", "2|2")
	pgtest.Refused(t, conn, r.fill("SELECT by_argument('@2@')"), "42501", "registered target")

	// The target trusts the router's address for any role, which must not let one client be another.
	alice := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("proxy_alice")))
	pgtest.Want(t, alice, r.fill("SELECT by_argument('@0@')"), "0 proxy_alice")
	pgtest.Refused(t, alice, r.fill("SELECT by_argument('@0@ user=postgres')"), "XX000", "cannot connect")
	pgtest.Refused(t, alice, r.fill("SELECT by_argument('@0@ user=proxy_mapped password=wrong')"), "XX000", "password authentication failed")
	pgtest.Want(t, alice, r.fill(`SELECT by_argument($$@0@ user=proxy_mapped password='it\'s secret'$$)`), "0 proxy_mapped")
	pgtest.Refused(t, alice, r.fill("SELECT by_argument('@0@ user=proxy_mapped')"), "XX000", "cannot connect")
}

func (r *proxyRig) secrets(t *testing.T, conn *pgconn.PgConn) {
	alice := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("proxy_alice")))
	pgtest.Want(t, alice, "SELECT who('served')", "proxy_mapped")
	pgtest.Want(t, alice, "SELECT convert_from(decode(shunt.plproxy_find('served', '{}'), 'base64'), 'UTF8') ~ 'secret'", "f")
	pgtest.Exec(t, conn, r.fill(`
		CREATE FUNCTION with_password() RETURNS text LANGUAGE plproxy AS $$ CONNECT '@3@ user=proxy_mapped password=''it\''s secret'''; SELECT user::text; $$;
		CREATE FUNCTION with_file() RETURNS text LANGUAGE plproxy AS $$ CONNECT '@3@ password=secret passfile=pgpass'; SELECT 1; $$;
		CREATE FUNCTION escape(n integer) RETURNS integer LANGUAGE sql AS $$ SELECT length(set_config('role', 'none', true)) $$;
		CREATE FUNCTION escaping(n integer) RETURNS integer SECURITY DEFINER LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON escape(n); SELECT 1; $$;
		ALTER FUNCTION escaping OWNER TO proxy_alice`))
	pgtest.Want(t, alice, "SELECT with_password()", "proxy_mapped")
	shown := append(pgtest.Rows(t, alice, "EXPLAIN (ROUTING) SELECT with_password()"), pgtest.Fails(t, alice, "SELECT with_file()", "XX000").Error())
	if text := strings.Join(shown, "\n"); strings.Contains(text, "secret") {
		t.Errorf("a password shows in %s", text)
	}
	pgtest.Fails(t, alice, "SELECT escaping(1)", "42501") // the owner's code cannot become the router's login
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

// sleepers requires a number of calls of nap to be running, sooner or later.
func (r *proxyRig) sleepers(t *testing.T, want int) {
	t.Helper()
	direct := pgtest.Connect(t, r.urls[0])
	sql := fmt.Sprintf("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND position('dbname=' || datname || ' ' IN '%s ') > 0",
		strings.Join(r.conninfos, " "))
	pgtest.Await(t, direct, sql, strconv.Itoa(want))
}

func (r *proxyRig) cancelsAndTimeouts(t *testing.T, conn *pgconn.PgConn) {
	running := conn.Exec(t.Context(), "SELECT * FROM nap('four', 600)")
	r.sleepers(t, 4) // all at once
	pgtest.Must(t, conn.CancelRequest(t.Context()))
	pgtest.WantCode(t, running.Close(), pgerrcode.QueryCanceled)
	r.sleepers(t, 0)

	pgtest.Refused(t, conn, "SELECT nap('slow', 600)", "XX000", "query timeout")
	r.sleepers(t, 0)
	pgtest.Exec(t, conn, "SET statement_timeout = '500ms'")
	pgtest.Fails(t, conn, "SELECT * FROM generate_series(1, 600) n, nap('one', 0.1 + 0 * n)", pgerrcode.QueryCanceled)
	pgtest.Exec(t, conn, "RESET statement_timeout")
	r.sleepers(t, 0)
	pgtest.Want(t, conn, "SELECT count(*) FROM nap('four', 0)", "4")
}

func (r *proxyRig) connections(t *testing.T, conn *pgconn.PgConn) {
	var mu sync.Mutex
	var clients sync.WaitGroup
	backends := map[string]bool{}
	for range 9 {
		client := r.Connect(t)
		clients.Go(func() {
			results, err := client.Exec(t.Context(), "SELECT nap('four', 0.05)").ReadAll()
			if err != nil {
				t.Error(err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, row := range results[0].Rows {
				backends[string(row[0])] = true
			}
		})
	}
	if clients.Wait(); len(backends) > 4*3 {
		t.Errorf("four partitions took %d connections, with pools of three", len(backends))
	}

	first := pgtest.Rows(t, conn, "SELECT nap('brief', 1)")
	pgtest.Want(t, conn, "SELECT nap('brief', 0) <> "+first[0], "t")

	// A prepared query follows its partition's DDL.
	pgtest.Exec(t, conn, "CREATE FUNCTION changing() RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT * FROM changing; $$")
	direct := pgtest.Connect(t, r.urls[0])
	for _, value := range []string{"1", "2.5"} {
		pgtest.Exec(t, direct, "DROP TABLE IF EXISTS changing; CREATE TABLE changing AS SELECT "+value)
		pgtest.Want(t, conn, "SELECT changing(); SELECT changing()", value, value)
	}

	// A version that changes directly at home is seen soon.
	pgtest.Want(t, conn, "SELECT on_all('moving')", "0")
	pgtest.Exec(t, pgtest.Connect(t, r.Home.URL), "UPDATE plproxy.clusters SET parts = '{3}', version = 2 WHERE name = 'moving'")
	time.Sleep(2 * remote.AnswersLast)
	pgtest.Want(t, conn, "SELECT on_all('moving')", "3")
}

func (r *proxyRig) frequentCalls(t *testing.T, conn *pgconn.PgConn) {
	direct := pgtest.Connect(t, r.urls[0])
	const define = "CREATE OR REPLACE FUNCTION hot(n integer) RETURNS SETOF text LANGUAGE "
	const mode = `RETURN QUERY SELECT 1000 / n || ' ' || current_setting('transaction_read_only') FROM generate_series(1, n / 900 * 199 + 1); END $$`
	pgtest.Exec(t, direct, define+"plpgsql AS $$ BEGIN "+mode)
	pgtest.Exec(t, conn, define+"plproxy AS $$ CLUSTER 'one'; $$")
	batched := func() bool { // a batch is read-only
		return pgtest.Rows(t, conn, "SELECT bool_or(h LIKE '%on') FROM generate_series(1, 300) n, hot(n) h")[0] == "t"
	}
	pgtest.Eventually(t, "a function that only reads goes in batches", batched)

	var clients sync.WaitGroup
	for c := range 8 {
		client := r.Connect(t)
		clients.Go(func() {
			for n := range 200 {
				results, err := client.Exec(t.Context(), fmt.Sprintf("SELECT * FROM hot(%d)", n*(c%2))).ReadAll()
				if n*(c%2) == 0 && (pgtest.Code(err) != "22012") ||
					n*(c%2) != 0 && (err != nil || !strings.HasPrefix(string(results[0].Rows[0][0]), strconv.Itoa(1000/n)+" ")) {
					t.Errorf("client %d's call %d gave %v and %v", c, n, results, err)
				}
			}
		})
	}
	clients.Wait()

	// A function that starts to write while it is taken for a read loses no write, and makes none twice.
	pgtest.Eventually(t, "it still goes in batches", batched)
	pgtest.Exec(t, direct, define+"plpgsql AS $$ BEGIN PERFORM note(n); "+mode)
	pgtest.Want(t, conn, "SELECT count(*) FROM generate_series(1, 300) n, hot(n) h WHERE h LIKE '%off'", "300")
	pgtest.Want(t, conn, "SELECT count(*), count(DISTINCT n) FROM noted() n", "300|300")

	pgtest.Exec(t, direct, "CREATE FUNCTION hot_set(n integer) RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN "+mode)
	pgtest.Exec(t, conn, "CREATE OR REPLACE FUNCTION hot(n integer) RETURNS SETOF text LANGUAGE plproxy AS $$ CLUSTER 'one'; TARGET hot_set; $$")
	pgtest.Eventually(t, "another goes in batches", batched)
	if rows := pgtest.Rows(t, conn, "SELECT * FROM hot(900)"); len(rows) != 200 {
		t.Errorf("got %d rows of 200", len(rows))
	}
}

func (r *proxyRig) noTripToHome(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, "CREATE FUNCTION connected(key text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'served'; RUN ON hashtext(key); SELECT 1; $$")
	queries := []string{"SELECT * FROM user_of('user%d')", "SELECT age_of('user' || %d)", "SELECT name FROM reordered('user%d')", "SELECT connected('%d')"}
	run := func(n int) {
		for _, sql := range queries {
			pgtest.Exec(t, conn, fmt.Sprintf(sql, n))
		}
	}
	// LISTEN pins the client's connection to home, on which any query for it would then run.
	pgtest.Exec(t, conn, "SET application_name = 'counted'; LISTEN pinned")
	home := pgtest.Connect(t, r.Home.URL)
	last := func() string {
		return pgtest.Rows(t, home, "SELECT query_start FROM pg_stat_activity WHERE application_name = 'counted' AND datname = current_database()")[0]
	}
	pgtest.Eventually(t, "calls go by with no query at home", func() bool {
		run(1)
		before := last()
		run(2)
		return last() == before
	})
}

func (r *proxyRig) tableAsCluster(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, `
		CREATE TABLE accounts (name text PRIMARY KEY); INSERT INTO accounts SELECT 'a' || n FROM generate_series(1, 20) n;
		CREATE TABLE days (day date); INSERT INTO days SELECT date '2020-01-01' + n FROM generate_series(0, 9) n;
		CREATE FUNCTION person(key bigint) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'people'; RUN ON key; SELECT name FROM people WHERE id = key; $$;
		CREATE FUNCTION persons(keys integer[]) RETURNS SETOF text LANGUAGE plproxy AS $$
			CLUSTER 'public.people'; SPLIT keys; RUN ON keys; SELECT name FROM people WHERE id = ANY (keys); $$;
		CREATE FUNCTION numbered(key integer) RETURNS text LANGUAGE plproxy AS $$
			CLUSTER 'people'; RUN ON shunt.partition_of('people', key); SELECT name FROM people WHERE id = key; $$;
		CREATE FUNCTION account(key text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'accounts'; RUN ON hashtext(key); SELECT name FROM accounts WHERE name = key; $$;
		CREATE FUNCTION folded(key text) RETURNS text LANGUAGE plproxy AS $$
			CLUSTER 'accounts'; RUN ON hashtext(lower(key)); SELECT name FROM accounts WHERE name = lower(key); $$;
		CREATE FUNCTION on_day(key date) RETURNS SETOF date LANGUAGE plproxy AS $$ CLUSTER 'days'; RUN ON key; SELECT day FROM days WHERE day = key; $$;
		CREATE FUNCTION misplaced(key text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'people'; RUN ON hashtext(key); SELECT 1; $$`)
	pgtest.Exec(t, conn, `CALL shunt.distribute_table('accounts', key => 'name', method => 'hashtext', targets => '{t2,t1,t1,t2}');
		CALL shunt.distribute_table('days', key => 'day', method => 'range', bounds => '{2020-01-05}', targets => '{t1,t2}')`)
	pgtest.Want(t, conn, "SELECT bool_and(person(id) = name), bool_and(numbered(id) = name) FROM people", "t|t")
	pgtest.Want(t, conn, "SELECT count(*) FROM persons('{1,2,3,4,5,6,7,8,9}')", "9")
	pgtest.Want(t, conn, "SELECT count(account(name)), count(folded(upper(name))) FROM accounts", "20|20")
	pgtest.Want(t, conn, "SELECT count(*) FROM days, on_day(day)", "10")
	pgtest.Want(t, conn, "SELECT on_day('January 9, 2020')", "2020-01-09")
	pgtest.Want(t, conn, "SELECT * FROM on_all('people') ORDER BY 1", "0", "1")
	pgtest.Refused(t, conn, "SELECT person(NULL)", "XX000", "NULL")
	pgtest.Refused(t, conn, "SELECT misplaced('a')", "XX000", "no key of public.people")
}

// moves checks that calls on a table lose no row, and see none twice, while its partitions move.
func (r *proxyRig) moves(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, `CREATE TABLE visits (id integer PRIMARY KEY);
		CREATE FUNCTION visit(key integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'visits'; RUN ON key; $$;
		CREATE FUNCTION visited() RETURNS SETOF bigint LANGUAGE plproxy AS $$ CLUSTER 'visits'; RUN ON ALL; SELECT count(*) FROM visits; $$`)
	pgtest.Exec(t, conn, "CALL shunt.distribute_table('visits', key => 'id', method => 'hashtext', targets => '{t1,t2,t1,t2}')")
	for _, target := range r.Targets {
		pgtest.Must(t, fixtures.Exec(t.Context(), target.URL,
			"CREATE FUNCTION visit(key integer) RETURNS integer LANGUAGE plpgsql AS 'BEGIN INSERT INTO visits VALUES (key); RETURN key; END'"))
	}
	moved := make(chan error, 1)
	go func() {
		var err error
		for _, target := range []string{"t2", "t1", "t2", "t1"} {
			err = cmp.Or(err, fixtures.Exec(t.Context(), r.URL, "CALL shunt.move_partition('visits', partition => 2, target => '"+target+"')"))
		}
		moved <- err
	}()
	n := 0
	for len(moved) == 0 && !t.Failed() {
		n++
		pgtest.Exec(t, conn, fmt.Sprintf("SELECT visit(%d)", n))
		pgtest.Want(t, conn, "SELECT sum(v) FROM visited() v", strconv.Itoa(n))
	}
	pgtest.Must(t, <-moved)
	pgtest.Want(t, conn, "SELECT count(*) FROM visits", strconv.Itoa(n))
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
