package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// pooled lists the processes of the clients' connections to a database.
const pooled = `SELECT pid FROM pg_stat_activity
	WHERE datname = current_database() AND backend_type = 'client backend' AND application_name = 'pooled'`

func withPools(t *testing.T, config server.Config) *routertest.Router {
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), threeTables)
	r = routertest.Serve(t, r.Cluster, config)
	r.URL += "&application_name=pooled"
	return r
}

func TestConnectionsOpenLazilyAndEndWhenIdle(t *testing.T) {
	t.Parallel()
	r := withPools(t, server.Config{PoolIdle: 2 * time.Second})
	conn, t1, t2 := r.Connect(t), pgtest.Connect(t, r.Targets[0].URL), pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Want(t, t1, pooled)
	pgtest.Exec(t, conn, "BEGIN; UPDATE a SET n = 1")
	pgtest.Want(t, t2, pooled)
	first := pgtest.Rows(t, t1, pooled)
	pgtest.Exec(t, conn, "COMMIT")

	pgtest.Exec(t, t1, "SELECT pg_terminate_backend("+first[0]+", 10000)")
	pgtest.Want(t, conn, "UPDATE a SET n = n + 1 RETURNING n", "2")
	pgtest.Within(t, 10*time.Second, "the idle connection is closed", func() bool { return pgtest.Rows(t, t1, pooled) == nil })
}

func TestABusyConnectionEndsAtItsLifetimeBetweenTransactions(t *testing.T) {
	t.Parallel()
	r := withPools(t, server.Config{PoolLifetime: 300 * time.Millisecond})
	conn, t1 := r.Connect(t), pgtest.Connect(t, r.Targets[0].URL)
	pgtest.Exec(t, conn, "BEGIN; SELECT pg_sleep(0.4) FROM a; UPDATE a SET n = 1")
	first := pgtest.Rows(t, t1, pooled)
	pgtest.Exec(t, conn, "COMMIT")
	pgtest.Eventually(t, "another connection serves", func() bool {
		pgtest.Want(t, conn, "SELECT n FROM a", "1")
		return !slices.Contains(pgtest.Rows(t, t1, pooled), first[0])
	})
}

func TestClientsGetConnectionsInTurn(t *testing.T) {
	t.Parallel()
	r := withPools(t, server.Config{PoolSize: 1})
	holder, watcher := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, holder, "BEGIN; UPDATE a SET n = 0")
	var results []<-chan error
	for i := 1; i <= 6; i++ {
		results = append(results, pgtest.Background(t, r.Connect(t), fmt.Sprintf("UPDATE a SET n = 10 * n + %d", i)))
		pgtest.Await(t, watcher, "SELECT sum(waiting) FROM shunt.pools WHERE database = 't1'", fmt.Sprint(i))
	}
	pgtest.Want(t, holder, "COMMIT; SELECT n FROM a", "123456")
	for _, result := range results {
		pgtest.Must(t, <-result)
	}
}

func TestPoolsOfOneDoNotDeadlock(t *testing.T) {
	t.Parallel()
	r := withPools(t, server.Config{PoolSize: 1, PoolTimeout: 30 * time.Second})
	var all sync.WaitGroup
	for _, sql := range []string{
		"BEGIN; TABLE a; TABLE b; TABLE h; COMMIT", "BEGIN; TABLE b; TABLE h; TABLE a; COMMIT", "BEGIN; TABLE h; TABLE b; TABLE a; COMMIT", sums,
		"UPDATE b SET n = n + 1; UPDATE a SET n = n + 1", "BEGIN ISOLATION LEVEL REPEATABLE READ;" + sums + "; COMMIT",
	} {
		conn := r.Connect(t)
		all.Go(func() {
			for range 3 {
				if err := pgtest.Try(t, conn, sql); err != nil {
					t.Error(sql, err)
				}
			}
		})
	}
	all.Wait()

	// The pool's one connection is held by a client that waits for the session lock of the client that needs it.
	locker, waiter := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, locker, "SELECT pg_advisory_lock(1)")
	pgtest.Exec(t, waiter, "BEGIN; TABLE a")
	waited := pgtest.Background(t, waiter, "SELECT pg_advisory_xact_lock(1); COMMIT")
	pgtest.Want(t, locker, "SELECT n FROM a", "3")
	pgtest.Exec(t, locker, "SELECT pg_advisory_unlock(1)")
	pgtest.Must(t, <-waited)
}

// Each client takes the databases in its own order, from pools of one connection.
func TestManyClientsShareFewConnections(t *testing.T) {
	t.Parallel()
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
