package planner_test

import (
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// TestPlans checks the plans for the shop, and that each query gives one PostgreSQL's rows.
func TestPlans(t *testing.T) {
	router := routertest.Shop(t)
	for _, db := range router.Databases() {
		if err := fixtures.Exec(t.Context(), db.URL, "ANALYZE"); err != nil {
			t.Fatal(err)
		}
	}
	conn, reference := router.Connect(t), pgtest.Connect(t, routertest.ShopReference(t))
	pgtest.Golden(t, "testdata/*.txt", func(sql string) string {
		report, err := router.Server.Explain(t.Context(), sql, nil)
		if err != nil {
			refusal := sqlerr.From(err)
			return refusal.Code + ": " + refusal.Message + "\n" + refusal.Hint
		}
		if !strings.Contains(sql, "$1") {
			undone := "BEGIN ISOLATION LEVEL REPEATABLE READ; " + sql + "; ROLLBACK"
			pgtest.SameRows(t, pgtest.Rows(t, conn, undone), pgtest.Rows(t, reference, undone))
		}
		return report.Format("text")
	})
}
