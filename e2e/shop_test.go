package e2e

import (
	"slices"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
	"github.com/pgshunt/pgshunt/server"
)

// reads names the shop's cases that write to no more than one database.
var reads = []string{
	"cases/routing.sql", "cases/pruning.sql", "cases/ordering.sql",
	"cases/aggregates.sql", "cases/joins.sql", "cases/subqueries.sql", "cases/cursors.sql",
}

func TestShop(t *testing.T) {
	reference, router := routertest.ShopReference(t), routertest.Shop(t)
	t.Run("reads", func(t *testing.T) {
		pgtest.Same(t, reference, router.URL, pgtest.Cases(t, shop.Cases, reads...)...)
	})
	t.Run("own cases", func(t *testing.T) {
		pgtest.Same(t, reference, router.URL, pgtest.Cases(t, testdata, "testdata/shop/*.sql")...)
	})
	t.Run("no pushdown", func(t *testing.T) {
		floor := routertest.Serve(t, router.Cluster, server.Config{NoPushdown: true})
		judge(t, reference, floor.URL, pgtest.Cases(t, shop.Cases, reads...), compare.Same)
	})
	t.Run("the rest is never wrong", func(t *testing.T) {
		rest := pgtest.Cases(t, shop.Cases, "cases/errors.sql", "cases/session.sql", "cases/transactions.sql", "cases/writes.sql")
		judge(t, reference, router.URL, rest, compare.Same, compare.Refused)
	})
	pgtest.Same(t, reference, router.URL, pgtest.Cases(t, shop.Cases, "unchanged.sql")...)
}

func TestShopAtHome(t *testing.T) {
	router := routertest.New(t, 1)
	pgtest.Exec(t, router.Connect(t), shop.Schema+shop.Data)
	judge(t, routertest.ShopReference(t), router.URL, pgtest.Cases(t, shop.Cases, "cases/*.sql"), compare.Same)
}

// judge runs cases in one mode, and requires one of the verdicts for each.
func judge(t *testing.T, reference, subject string, cases []compare.Case, allowed ...compare.Verdict) {
	t.Helper()
	pair, err := compare.Open(t.Context(), reference, subject, compare.Extended)
	must(t, err)
	for _, c := range cases {
		report, err := pair.Run(t.Context(), c)
		must(t, err)
		if !slices.Contains(allowed, report.Verdict) {
			t.Errorf("%s: %s", c.Name, report)
		}
	}
}
