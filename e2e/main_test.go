// Package e2e tests the router as its users meet it: through real clients, in front of real servers.
package e2e

import (
	"embed"
	"encoding/json"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

//go:embed testdata
var testdata embed.FS

func TestMain(m *testing.M) { pgtest.Main(m) }

// routing returns the report of EXPLAIN with the given options besides ROUTING.
func routing(t testing.TB, conn *pgconn.PgConn, options, sql string) explain.Report {
	t.Helper()
	var report explain.Report
	pgtest.Must(t, json.Unmarshal([]byte(pgtest.Rows(t, conn, "EXPLAIN (ROUTING, FORMAT JSON"+options+") "+sql)[0]), &report))
	return report
}
