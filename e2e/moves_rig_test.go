package e2e

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// alwaysOnline makes no table count as small.
const alwaysOnline = "SET shunt.short_hold_limit = 0;"

// A mover is a client that keeps the notices of its last statement.
type mover struct {
	*pgconn.PgConn
	notices []string
}

func newMover(t *testing.T, url string) *mover {
	t.Helper()
	m := &mover{}
	config := pgtest.Config(t, url)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { m.notices = append(m.notices, n.Severity+": "+n.Message) }
	m.PgConn = pgtest.ConnectConfig(t, config)
	return m
}

// call returns the notices, among which may be no warning.
func (m *mover) call(t *testing.T, sql string) string {
	t.Helper()
	m.notices = nil
	pgtest.Exec(t, m.PgConn, sql)
	said := strings.Join(m.notices, "\n")
	if strings.Contains(said, "WARNING") {
		t.Errorf("%s\n%s", sql, said)
	}
	return said
}
