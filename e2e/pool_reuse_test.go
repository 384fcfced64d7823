package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// A connection that has had a custom setting cannot serve a session without it.
func TestConnectionsThatSuitNobodyMakeWayInThePool(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.Cluster(t, 1), server.Config{PoolSize: 1})
	plain, tenant := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, tenant, "SET app.tenant = 1; SELECT current_setting('app.tenant')")
	const process = "SELECT pg_backend_pid()"
	pgtest.Want(t, plain, process, pgtest.Rows(t, plain, process)...)
}
