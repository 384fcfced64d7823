package e2e

import (
	"fmt"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

func TestHangingUpStopsEveryFragment(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	targets := []*pgconn.PgConn{pgtest.Connect(t, r.Targets[0].URL), pgtest.Connect(t, r.Targets[1].URL)}
	for _, c := range []struct{ sql, lastWords string }{
		{"SELECT pg_sleep(600) FROM d", "Flush"},
		{"SELECT count(*) FROM d WHERE pg_sleep(600) IS NULL", "Terminate"},
		{"BEGIN; DELETE FROM d WHERE pg_sleep(600) IS NOT NULL", "Query | ROLLBACK; DELETE FROM d"},
	} {
		p := dialPeer(t, r.URL)
		p.send(t, "Query | "+c.sql, c.lastWords)
		for _, target := range targets {
			pgtest.AwaitWaiting(t, target, "PgSleep", 1)
		}
		pgtest.Must(t, p.Close())
		for _, target := range targets {
			pgtest.AwaitWaiting(t, target, "PgSleep", 0)
		}
		pgtest.Want(t, r.Connect(t), "SELECT count(*) FROM d", "100")
	}
}

func TestCancelKeysOfEachProtocol(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	target := pgtest.Connect(t, r.Targets[0].URL)
	for version, size := range map[string]int{"3.0": 4, "3.2": 32} {
		conn := pgtest.Connect(t, r.URL+"&min_protocol_version="+version+"&max_protocol_version="+version)
		if got := len(conn.SecretKey()); got != size {
			t.Errorf("protocol %s has a key of %d bytes", version, got)
		}
		pgtest.Must(t, conn.CancelRequest(t.Context())) // an idle client's has no effect
		failed := pgtest.Background(t, conn, "SELECT pg_sleep(600) FROM d")
		pgtest.AwaitWaiting(t, target, "PgSleep", 1)

		conn.SecretKey()[size-1]++
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		pgtest.Want(t, target, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()", "1")
		conn.SecretKey()[size-1]--
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		pgtest.WantCode(t, <-failed, pgerrcode.QueryCanceled)
	}
}

// One client is canceled all the time, while another shares its one connection to each database.
func TestACancelNeverHitsTheNextClient(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	victim, bystander := r.Connect(t), r.Connect(t)
	statements := []string{"SELECT pg_sleep(0.001) FROM d WHERE id = 1", "SELECT count(*) FROM d WHERE id < 4 AND pg_sleep(0.001) IS NULL", "SELECT pg_sleep(0.001)"}
	defer pgtest.Repeat(t, func() error { return victim.CancelRequest(t.Context()) })()
	defer pgtest.Repeat(t, func() error {
		for _, sql := range statements {
			if err := pgtest.Try(t, bystander, sql); err != nil {
				return fmt.Errorf("the bystander: %w", err)
			}
		}
		return nil
	})()
	for i, hits := 0, 0; hits < 200 && !t.Failed(); i++ {
		if err := pgtest.Try(t, victim, statements[i%len(statements)]); err != nil {
			pgtest.WantCode(t, err, pgerrcode.QueryCanceled)
			hits++
		}
	}
}

func TestCancelStopsEveryFragment(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	conn := r.Connect(t)
	awaitSleepers := func(n int) {
		for _, target := range r.Targets {
			pgtest.AwaitWaiting(t, pgtest.Connect(t, target.URL), "PgSleep", n)
		}
	}
	for _, sql := range []string{"SELECT pg_sleep(600) FROM d", "SELECT count(*) FROM d WHERE pg_sleep(600) IS NULL", "SELECT pg_sleep(600) FROM d ORDER BY id"} {
		failed := pgtest.Background(t, conn, sql)
		awaitSleepers(1)
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		pgtest.WantCode(t, <-failed, pgerrcode.QueryCanceled)
		awaitSleepers(0)
		pgtest.Want(t, conn, "SELECT count(*) FROM d", "100")
	}
	pgtest.Fails(t, conn, "SELECT 1 / (id - 1), pg_sleep(CASE WHEN id > 1 THEN 600 END) FROM d", pgerrcode.DivisionByZero)
}
