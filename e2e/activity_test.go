package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// fetch returns what the router's HTTP handler gives for a path.
func fetch(r *routertest.Router, path string) (status int, body string) {
	response := httptest.NewRecorder()
	r.Server.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response.Code, response.Body.String()
}

func hasMetric(r *routertest.Router, line string) bool {
	_, metrics := fetch(r, "/metrics")
	return strings.Contains(metrics, "\npgshunt_"+line+"\n")
}

func wantMetrics(t *testing.T, r *routertest.Router, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !hasMetric(r, line) {
			t.Errorf("the metrics lack pgshunt_%s", line)
		}
	}
}

func TestStatementsShowTheirPlansAndWhatTheyGather(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE a (id integer, n integer);
		CALL shunt.distribute_table('a', method => 'range', key => 'id', bounds => '{10}', targets => '{t1,t2}')`)
	for _, sql := range []string{
		"INSERT INTO a VALUES (1, 1), (2, 2), (11, 3)", "INSERT INTO a VALUES (3, 4), (4, 5)",
		"SELECT n FROM a WHERE id = 1", "SELECT n\nFROM a /* again */ WHERE id = 11;",
		"SELECT n FROM a", "SELECT n FROM a ORDER BY n", "SELECT rank() OVER (ORDER BY n) FROM a",
	} {
		pgtest.Exec(t, conn, sql)
	}
	_, err := conn.CopyFrom(t.Context(), strings.NewReader("5\t6\n"), "COPY a FROM STDIN")
	pgtest.Must(t, err)
	pgtest.Fails(t, conn, "SELECT n / 0 FROM a WHERE id = 1", pgerrcode.DivisionByZero)
	_, err = conn.Prepare(t.Context(), "one", "SELECT id FROM a WHERE id = $1", nil)
	pgtest.Must(t, err)
	for range 3 {
		pgtest.Must(t, conn.ExecPrepared(t.Context(), "one", [][]byte{[]byte("2")}, nil, nil).Read().Err)
	}
	pgtest.Want(t, conn, `SELECT statement, plan, calls, errors, rows, gathered_rows, coalesce(gathered_tables, '{}') FROM shunt.statements
		WHERE statement ~ '(FROM|INTO|COPY) a\M' AND role = user AND total_ms >= max_ms AND max_ms >= mean_ms AND mean_ms > 0
		AND last_run BETWEEN counted_since - interval '1s' AND clock_timestamp() ORDER BY statement COLLATE "C", plan`,
		"COPY a FROM STDIN|copy|1|0|0|0|{}",
		"INSERT INTO a VALUES (?, ...), ...|relay|1|0|0|0|{}",
		"INSERT INTO a VALUES (?, ...), ...|write|1|0|0|0|{}",
		"SELECT id FROM a WHERE id = $1|relay|3|0|3|0|{}",
		"SELECT n / ? FROM a WHERE id = ?|relay|1|1|0|0|{}",
		"SELECT n FROM a|append|1|0|5|0|{}",
		"SELECT n FROM a ORDER BY n|merge|1|0|5|0|{}",
		"SELECT n FROM a WHERE id = ?|relay|2|0|2|0|{}",
		"SELECT rank() OVER (ORDER BY n) FROM a|gather|1|0|5|5|{public.a}")
	wantMetrics(t, r, "gathered_rows_total 5", `statement_duration_seconds_count{plan="merge"} 1`, `errors_total{class="22"} 1`,
		`clients{state="idle in transaction"} 0`, `database_up{database="t2"} 1`, "ready 1")
	_, metrics := fetch(r, "/metrics")
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}

	// They are views like any other: in joins with placed tables, prepared, in cursors, copied and explained.
	pgtest.Want(t, conn, "SELECT count(*) FROM a JOIN shunt.pools p ON p.database = 't1'", "6")
	pgtest.Exec(t, conn, "PREPARE others AS SELECT count(*) FROM shunt.clients c WHERE c.application_name = 'other'")
	pgtest.Want(t, conn, "EXECUTE others", "0")
	pgtest.Exec(t, r.Connect(t), "SET application_name = 'other'")
	pgtest.Want(t, conn, "EXECUTE others", "1")
	pgtest.Want(t, conn, "BEGIN READ ONLY; DECLARE c CURSOR FOR SELECT database FROM shunt.pools; FETCH 2 FROM c", "home", "t1")
	pgtest.Exec(t, conn, "COMMIT; CREATE TABLE kept AS TABLE shunt.statements; EXPLAIN ANALYZE TABLE shunt.clients; EXPLAIN (ROUTING) TABLE shunt.pools")
	var copied strings.Builder
	_, err = conn.CopyTo(t.Context(), &copied, "COPY (SELECT database FROM shunt.pools) TO STDOUT")
	if pgtest.Must(t, err); copied.String() != "home\nt1\nt2\n" {
		t.Errorf("COPY gave %q", &copied)
	}
	pgtest.Exec(t, conn, `SELECT café FROM (SELECT 1) s (café)`)
	latin := r.Connect(t)
	pgtest.Exec(t, latin, "SET client_encoding = 'LATIN1'")
	pgtest.Want(t, latin, "SELECT left(statement, 11) FROM shunt.statements WHERE statement LIKE 'SELECT caf%'", "SELECT caf\xe9")
	pgtest.Refused(t, pgtest.Connect(t, r.Home.URL), "TABLE shunt.clients", pgerrcode.ObjectNotInPrerequisiteState, "router")
	pgtest.Refused(t, conn, "DO $$ BEGIN PERFORM FROM shunt.pools; END $$", pgerrcode.ObjectNotInPrerequisiteState, "function")
}

func TestActivityIsShownByRole(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 0)
	admin := r.Connect(t)
	pgtest.Exec(t, admin, "CREATE ROLE seen_ann LOGIN; CREATE ROLE seen_bob LOGIN; CREATE ROLE seen_boss LOGIN IN ROLE seen_ann")
	pgtest.Exec(t, admin, "CREATE ROLE seen_monitor LOGIN IN ROLE pg_monitor")
	ann := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("seen_ann")))
	pgtest.Exec(t, ann, "SET application_name = 'till'; BEGIN; SELECT 1 AS merger")
	const (
		clients    = "SELECT application_name, client_addr IS NOT NULL, coalesce(state, ''), statement FROM shunt.clients WHERE role = 'seen_ann'"
		statements = "SELECT statement, calls FROM shunt.statements WHERE role = 'seen_ann'"
	)
	for _, role := range []string{"seen_boss", "seen_monitor"} {
		conn := pgtest.Connect(t, pgtest.As(t, r.URL, url.User(role)))
		pgtest.Want(t, conn, clients, "till|t|idle in transaction|SELECT ? AS merger")
		pgtest.Want(t, conn, statements, "SELECT ? AS merger|1")
	}
	bob := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("seen_bob")))
	pgtest.Want(t, admin, "SELECT pid FROM shunt.clients WHERE role = 'seen_bob'", fmt.Sprint(bob.PID()))
	pgtest.Want(t, bob, clients, "till|f||<insufficient privilege>")
	pgtest.Want(t, bob, statements, "<insufficient privilege>|1")
	pgtest.Want(t, bob, "SELECT state, statement FROM shunt.clients WHERE role = user", "active|SELECT state, statement FROM shunt.clients WHERE role = user")
	for _, sql := range []string{"SELECT current_query() FROM shunt.statements, shunt.clients", "EXPLAIN (ANALYZE, VERBOSE) TABLE shunt.statements"} {
		if got := strings.Join(pgtest.Rows(t, bob, sql), ""); strings.Contains(got, "merger") {
			t.Errorf("%s shows another role's statement", sql)
		}
	}
	pgtest.Want(t, admin, "SET ROLE seen_bob; "+statements, "<insufficient privilege>|1")
	pgtest.Exec(t, admin, "RESET ROLE")
	pgtest.Exec(t, admin, "REVOKE SELECT ON shunt.clients FROM PUBLIC")
	pgtest.Fails(t, bob, clients, pgerrcode.InsufficientPrivilege)
}

func TestPoolsShowWhoWaits(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.Cluster(t, 1), server.Config{PoolSize: 1})
	holder, waiter, observer := r.Connect(t), r.Connect(t), r.Connect(t)
	pgtest.Exec(t, holder, "CREATE TABLE a (id integer); CALL shunt.add_mapping('public', 'a', 't1')")
	pgtest.Exec(t, holder, "BEGIN; INSERT INTO a VALUES (1)")
	inserted := pgtest.Background(t, waiter, "INSERT INTO a VALUES (2)")
	pgtest.Eventually(t, "a client waits", func() bool { return hasMetric(r, `pool_waiting{database="t1"} 1`) })
	wantMetrics(t, r, `pool_connections{database="t1",state="in use"} 1`, `clients{state="idle in transaction"} 1`, `clients{state="active"} 1`)
	const pool = "SELECT role, size, in_use, idle, waiting FROM shunt.pools WHERE database = 't1'"
	pgtest.Want(t, observer, pool, "postgres|1|1|0|1")
	pgtest.Exec(t, holder, "COMMIT")
	pgtest.Must(t, <-inserted)
	pgtest.Want(t, observer, pool, "postgres|1|0|1|0")
	if hasMetric(r, "pool_waits_total 0") {
		t.Error("the wait was not counted")
	}
}

func TestReadinessFollowsHome(t *testing.T) {
	t.Parallel()
	home := pgtest.Start(t, fixtures.Options{})
	c, err := cluster.New(t.Context(), home.URL("postgres"))
	pgtest.Must(t, err)
	r := routertest.Serve(t, c, server.Config{})
	answers := func(path string, want int) func() bool {
		return func() bool { got, _ := fetch(r, path); return got == want }
	}
	pgtest.Must(t, home.Stop())
	pgtest.Eventually(t, "it is not ready", answers("/readyz", http.StatusServiceUnavailable))
	pgtest.Eventually(t, "it is healthy", answers("/healthz", http.StatusOK))
	wantMetrics(t, r, "ready 0", `database_up{database="home"} 0`)
	pgtest.Must(t, home.Resume(t.Context()))
	pgtest.Eventually(t, "it is ready", answers("/readyz", http.StatusOK))
}
