package e2e

import (
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// sleepers returns the condition that so many statements sleep in a connection's database.
func sleepers(t testing.TB, conn *pgconn.PgConn, n int) func() bool {
	return func() bool {
		const count = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
		return pgtest.Rows(t, conn, count)[0] == fmt.Sprint(n)
	}
}

func TestHangingUpStopsEveryFragment(t *testing.T) {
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
			pgtest.Eventually(t, "the target sleeps", sleepers(t, target, 1))
		}
		pgtest.Must(t, p.Close())
		for _, target := range targets {
			pgtest.Eventually(t, "the target wakes", sleepers(t, target, 0))
		}
		pgtest.Want(t, r.Connect(t), "SELECT count(*) FROM d", "100")
	}
}

func TestCancelKeysOfEachProtocol(t *testing.T) {
	r := spread(t, server.Config{})
	target := pgtest.Connect(t, r.Targets[0].URL)
	for version, size := range map[string]int{"3.0": 4, "3.2": 32} {
		conn := pgtest.Connect(t, r.URL+"&min_protocol_version="+version+"&max_protocol_version="+version)
		if got := len(conn.SecretKey()); got != size {
			t.Errorf("protocol %s has a key of %d bytes", version, got)
		}
		pgtest.Must(t, conn.CancelRequest(t.Context())) // an idle client's has no effect
		failed := make(chan error)
		go func() { failed <- pgtest.Try(t, conn, "SELECT pg_sleep(600) FROM d") }()
		pgtest.Eventually(t, "the target sleeps", sleepers(t, target, 1))

		conn.SecretKey()[size-1]++
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		if !sleepers(t, target, 1)() {
			t.Errorf("a wrong key of protocol %s canceled", version)
		}
		conn.SecretKey()[size-1]--
		pgtest.Must(t, conn.CancelRequest(t.Context()))
		pgtest.WantCode(t, <-failed, pgerrcode.QueryCanceled)
	}
}

// One client is canceled all the time, while another shares its one connection to each database.
func TestACancelNeverHitsTheNextClient(t *testing.T) {
	r := spread(t, server.Config{PoolSize: 1})
	victim, bystander := r.Connect(t), r.Connect(t)
	statements := []string{"SELECT pg_sleep(0.001) FROM d WHERE id = 1", "SELECT count(*) FROM d WHERE id < 4 AND pg_sleep(0.001) IS NULL", "SELECT pg_sleep(0.001)"}
	done := make(chan struct{})
	var running sync.WaitGroup
	repeat := func(step func(i int)) {
		running.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-done:
					return
				default:
					step(i)
				}
			}
		})
	}
	repeat(func(int) { _ = victim.CancelRequest(t.Context()) }) // the hits are counted below
	repeat(func(i int) {
		if err := pgtest.Try(t, bystander, statements[i%len(statements)]); err != nil {
			t.Errorf("the bystander got %v", err)
		}
	})
	for i, hits := 0, 0; hits < 200 && !t.Failed(); i++ {
		if err := pgtest.Try(t, victim, statements[i%len(statements)]); err != nil {
			if hits++; sqlerr.From(err).Code != pgerrcode.QueryCanceled {
				t.Errorf("the victim got %v", err)
			}
		}
	}
	close(done)
	running.Wait()
}
