package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// The old primary goes on running, and the router writes to it until it hears of the promotion.
func TestPromotingASynchronousStandbyLosesNoCommit(t *testing.T) {
	t.Parallel()
	old := pgtest.Start(t, canPrepare)
	next := pgtest.Standby(t, old, nil)
	direct := pgtest.Connect(t, old.URL("postgres"))
	pgtest.Exec(t, direct, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	pgtest.Exec(t, direct, "SELECT pg_reload_conf()")
	pgtest.Await(t, direct, "SELECT sync_state FROM pg_stat_replication", "sync")
	c, err := cluster.New(t.Context(), pgtest.Database(t, pgtest.Shared(t, 0)), old.URL("postgres"))
	pgtest.Must(t, err)
	c.Targets[0].URL = fmt.Sprintf("postgres://postgres@127.0.0.1:%d,127.0.0.1:%d/postgres?sslmode=disable", old.Port, next.Port)
	r := routertest.Ready(t, c, server.Config{})
	conn := r.Connect(t)
	pgtest.Exec(t, conn, "CREATE TABLE log (n integer); CALL shunt.add_mapping('public', 'log', 't1')")

	var acknowledged atomic.Int64
	stop := pgtest.Repeat(t, func() error {
		if pgtest.Try(t, conn, fmt.Sprintf("INSERT INTO log VALUES (%d)", acknowledged.Load())) == nil {
			acknowledged.Add(1)
		}
		return nil
	})
	defer stop()
	pgtest.Eventually(t, "the old primary takes writes", func() bool { return acknowledged.Load() > 10 })
	pgtest.Must(t, next.Promote(t.Context()))
	before := acknowledged.Load()
	pgtest.Eventually(t, "the new primary takes writes", func() bool { return acknowledged.Load() > before+10 })
	stop()
	pgtest.Want(t, pgtest.Connect(t, next.URL("postgres")), "SELECT count(DISTINCT n) FROM log", fmt.Sprint(acknowledged.Load()))
}
