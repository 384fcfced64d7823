package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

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
				argument := n * (c % 2) // every other client only divides by zero
				results, err := client.Exec(t.Context(), fmt.Sprintf("SELECT * FROM hot(%d)", argument)).ReadAll()
				if argument == 0 {
					pgtest.WantCode(t, err, pgerrcode.DivisionByZero)
				} else if err != nil || !strings.HasPrefix(valuesOf(results...), strconv.Itoa(1000/n)+" ") {
					t.Errorf("client %d's call %d gave %q and %v", c, n, valuesOf(results...), err)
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
