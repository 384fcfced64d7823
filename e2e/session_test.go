package e2e

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// spread returns a router with table d distributed over two targets, and table m mapped to the first.
func spread(t *testing.T, config server.Config) *routertest.Router {
	t.Helper()
	r := routertest.Ready(t, routertest.Cluster(t, 2), config)
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE d (id integer PRIMARY KEY, at timestamptz DEFAULT now(), n serial);
		INSERT INTO d (id) SELECT generate_series(1, 100);
		CREATE TABLE m (id serial PRIMARY KEY, body text, at timestamptz DEFAULT now());
		CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}');
		CALL shunt.add_mapping('public', 'm', 't1')`)
	return r
}

func TestSettingsFollowTheSessionAndNoOther(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	const seen = "SELECT DISTINCT current_setting('TimeZone'), nullif(current_setting('app.who', true), '') FROM d"
	a, b := pgtest.Connect(t, r.URL+"&timezone=Asia/Tokyo&options=-c%20app.who%3Dann"), r.Connect(t)
	pgtest.Want(t, a, seen, "Asia/Tokyo|ann")
	pgtest.Want(t, b, seen, "UTC|NULL")

	pgtest.Exec(t, b, `CREATE FUNCTION become(text) RETURNS text LANGUAGE sql AS $$SELECT set_config('app.who', $1, false)$$`)
	pgtest.Exec(t, b, "SELECT become('bob'); SET TIME ZONE 'Europe/Oslo'")
	pgtest.Want(t, a, seen, "Asia/Tokyo|ann")
	pgtest.Want(t, b, seen, "Europe/Oslo|bob")

	pgtest.Want(t, a, "BEGIN; SET TIME ZONE 'UTC'; SAVEPOINT s; SET LOCAL app.who = 'cy';"+seen+"; ROLLBACK TO s;"+seen+"; ROLLBACK;"+seen,
		"UTC|cy", "UTC|ann", "Asia/Tokyo|ann")
	pgtest.Exec(t, a, "SET TIME ZONE 'UTC'")
	if got := a.ParameterStatus("TimeZone"); got != "UTC" {
		t.Errorf("the client was told that its time zone is %s", got)
	}
	pgtest.Exec(t, a, "RESET ALL")
	pgtest.Want(t, a, seen, "Asia/Tokyo|ann")
	if got := a.ParameterStatus("TimeZone"); got != "Asia/Tokyo" {
		t.Errorf("the client was told that its time zone is %s", got)
	}

	pgtest.Exec(t, b, "DO $$BEGIN EXECUTE 'SET app.' || 'secret = 1'; END$$")
	pgtest.Want(t, a, "SELECT nullif(current_setting('app.secret', true), '')", "NULL")
}

func TestPreparedLiteralsAreReadUnderEachClientsSettings(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	for _, from := range []string{"d WHERE id = 1", "d ORDER BY id LIMIT 1"} {
		for zone, want := range map[string]string{"Asia/Tokyo": "-32400", "UTC": "0"} {
			conn := pgtest.Connect(t, r.URL+"&timezone="+zone)
			_, err := conn.Prepare(t.Context(), "s", "SELECT extract(epoch FROM timestamptz '1970-01-01')::integer FROM "+from, nil)
			pgtest.Must(t, err)
			result := conn.ExecPrepared(t.Context(), "s", nil, nil, nil).Read()
			if pgtest.Must(t, result.Err); string(result.Rows[0][0]) != want {
				t.Errorf("%s in %s: got %s, want %s", from, zone, result.Rows[0][0], want)
			}
		}
	}
}

func TestCustomSettingsFollowWhenNoConstantNamesThem(t *testing.T) {
	r := spread(t, server.Config{})
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE owned (owner text DEFAULT current_setting('app.owner', true));
		CREATE FUNCTION put(name text, value text) RETURNS text LANGUAGE sql AS 'SELECT set_config(name, value, false)'`)
	conn := r.Connect(t)
	pgtest.Must(t, conn.ExecParams(t.Context(), "SELECT set_config($1, $2, false)", [][]byte{[]byte("app.a"), []byte("x.y")}, nil, nil, nil).Read().Err)
	pgtest.Exec(t, conn, "SELECT put('app.b', '2'), put('app.' || 'owner', '3')")
	pgtest.Want(t, conn, "SELECT DISTINCT current_setting('app.a'), current_setting('app.b'), current_setting('app.owner') FROM d", "x.y|2|3")
}

func TestWhatCannotFollowPinsHome(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	a, b := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, a, "CREATE TEMP TABLE mine AS SELECT id FROM d WHERE id < 4; SELECT pg_advisory_lock(1)")
	pgtest.Fails(t, b, "SELECT count(*) FROM mine JOIN d USING (id)", pgerrcode.UndefinedTable)
	pgtest.Want(t, b, "SELECT pg_try_advisory_lock(1)", "f")
	pgtest.Want(t, a, "SELECT count(*) FROM mine JOIN d USING (id)", "3")
	pgtest.Must(t, a.Close(t.Context()))
	pgtest.Within(t, 5*time.Second, "the lock ends with its client", func() bool { return pgtest.Rows(t, b, "SELECT pg_try_advisory_lock(1)")[0] == "t" })

	listener, err := pgx.Connect(t.Context(), r.URL)
	pgtest.Must(t, err)
	defer listener.Close(t.Context())
	pgtest.Exec(t, listener.PgConn(), "LISTEN news")
	pgtest.Exec(t, b, "NOTIFY news, 'hello'")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	if note, err := listener.WaitForNotification(ctx); err != nil || note.Payload != "hello" {
		t.Errorf("got %v, %v", note, err)
	}
}

func TestSequencesAndTheClock(t *testing.T) {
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

func TestClientsLogInAsThemselves(t *testing.T) {
	r := routertest.New(t, 2)
	admin := r.Connect(t)
	pgtest.Exec(t, admin, `CREATE ROLE ann LOGIN PASSWORD 'sesame' IN ROLE password_login; CREATE ROLE bob LOGIN;
		CREATE TABLE docs AS SELECT g AS id, CASE WHEN g <= 10 THEN 'ann' ELSE 'bob' END AS owner FROM generate_series(1, 30) g;
		ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON docs USING (owner = current_user);
		CREATE TABLE secret AS SELECT 1 AS id;
		CREATE VIEW all_docs AS TABLE docs; CREATE VIEW my_docs WITH (security_invoker) AS TABLE docs;
		CREATE VIEW hidden AS TABLE docs; CREATE VIEW peephole AS SELECT count(*) FROM secret;
		GRANT SELECT ON docs, all_docs, my_docs, peephole TO ann, bob;
		CALL shunt.distribute_table('docs', key => 'id', targets => '{t1,t2}'); CALL shunt.add_mapping('public', 'secret', 't1')`)

	if _, err := pgconn.Connect(t.Context(), pgtest.As(t, r.URL, url.UserPassword("ann", "wrong"))); sqlerr.From(err).Code != pgerrcode.InvalidPassword {
		t.Errorf("a wrong password gave %v", err)
	}
	ann := pgtest.Connect(t, pgtest.As(t, r.URL, url.UserPassword("ann", "sesame")))
	pgtest.Want(t, ann, "SELECT current_user, count(*) FROM docs GROUP BY 1", "ann|10")
	pgtest.Want(t, ann, "SELECT count(*) FROM my_docs", "10")
	pgtest.Want(t, admin, "SELECT count(*) FROM my_docs; SET ROLE bob; SELECT count(*) FROM my_docs; RESET ROLE; SELECT count(*) FROM my_docs", "30", "20", "30")
	for _, sql := range []string{"TABLE secret", "SELECT * FROM docs, secret", "TABLE hidden", "CALL shunt.disable_routing()"} {
		pgtest.Fails(t, ann, sql, pgerrcode.InsufficientPrivilege)
	}
	pgtest.Refused(t, ann, "TABLE all_docs", pgerrcode.FeatureNotSupported, "public.docs")
	pgtest.Refused(t, ann, "TABLE peephole", pgerrcode.FeatureNotSupported, "add_mapping")
	pgtest.Exec(t, admin, "CALL shunt.add_mapping('public', 'peephole', 't1')")
	pgtest.Want(t, ann, "TABLE peephole", "1")
}

func TestCancelStopsEveryFragment(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	conn, watcher := r.Connect(t), pgtest.Connect(t, r.Targets[0].URL)
	sleepers := func(n string) func() bool {
		return func() bool {
			return pgtest.Rows(t, watcher, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")[0] == n
		}
	}
	for _, sql := range []string{"SELECT pg_sleep(600) FROM d", "SELECT count(*) FROM d WHERE pg_sleep(600) IS NULL", "SELECT pg_sleep(600) FROM d ORDER BY id"} {
		failed := make(chan error)
		go func() { failed <- pgtest.Try(t, conn, sql) }()
		pgtest.Eventually(t, "both targets sleep", sleepers("2"))
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		if err := <-failed; sqlerr.From(err).Code != pgerrcode.QueryCanceled {
			t.Errorf("%s gave %v", sql, err)
		}
		pgtest.Eventually(t, "no target sleeps", sleepers("0"))
		pgtest.Want(t, conn, "SELECT count(*) FROM d", "100")
	}
	pgtest.Fails(t, conn, "SELECT 1 / (id - 1), pg_sleep(CASE WHEN id > 1 THEN 600 END) FROM d", pgerrcode.DivisionByZero)
}

// Each client takes the databases in its own order, from pools of one connection.
func TestManyClientsShareFewConnections(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	var clients sync.WaitGroup
	for i := range 8 {
		conn := r.Connect(t)
		clients.Go(func() {
			for j := range 3 {
				sql := fmt.Sprintf("BEGIN; SELECT id FROM d WHERE id = %d; SELECT %d; SELECT count(*) FROM d; COMMIT", i+j+1, i)
				results, err := conn.Exec(t.Context(), sql).ReadAll()
				if err != nil || string(results[2].Rows[0][0]) != fmt.Sprint(i) || string(results[3].Rows[0][0]) != "100" {
					t.Errorf("client %d: %v", i, err)
				}
			}
		})
	}
	clients.Wait()
}

func TestAKnownShapeIsNotParsedAgain(t *testing.T) {
	r := spread(t, server.Config{})
	conn := r.Connect(t)
	run := func(id int) {
		pgtest.Want(t, conn, fmt.Sprintf("SELECT id /* request %d */ FROM d WHERE id = %[1]d", id), fmt.Sprint(id))
		pgtest.Must(t, conn.ExecParams(t.Context(), "SELECT n FROM d WHERE id = $1", [][]byte{[]byte(fmt.Sprint(id))}, nil, nil, nil).Read().Err)
	}
	before := r.Server.Parsed()
	for id := 1; id <= 100; id++ {
		run(id)
	}
	// A shape is parsed anew when the router notices a change in a catalog, which the set-up may still cause.
	if parsed := r.Server.Parsed() - before; parsed > 8 {
		t.Errorf("200 statements of 2 shapes were parsed %d times", parsed)
	}
}
