package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

func TestATransactionIsIdleOnlyWhileItsClientIs(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	conn := r.Connect(t)
	pgtest.Exec(t, conn, "SET idle_in_transaction_session_timeout = '2s'")
	pgtest.Exec(t, conn, "BEGIN; UPDATE d SET n = 0; SELECT pg_sleep(2.5); COMMIT")

	pgtest.Exec(t, conn, "BEGIN; UPDATE d SET n = 1; SELECT 1")
	pgtest.Want(t, r.Connect(t), "WITH u AS (UPDATE d SET n = n + 2 RETURNING n) SELECT DISTINCT n FROM u", "2") // it waits for the locks
	_, err := conn.ReceiveMessage(t.Context())
	pgtest.WantCode(t, err, pgerrcode.IdleInTransactionSessionTimeout)
}
