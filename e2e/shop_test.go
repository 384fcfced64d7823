package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
	"github.com/pgshunt/pgshunt/server"
)

func TestShop(t *testing.T) {
	reference, router := routertest.ShopReference(t), routertest.Shop(t)
	cases := pgtest.Cases(t, shop.Cases, "cases/*.sql")
	pgtest.Same(t, reference, router.URL, append(cases, pgtest.Cases(t, testdata, "testdata/shop/*.sql")...)...)
	t.Run("no pushdown", func(t *testing.T) {
		allSame(t, reference, routertest.Serve(t, router.Cluster, server.Config{NoPushdown: true}).URL, cases)
	})
	pgtest.Same(t, reference, router.URL, pgtest.Cases(t, shop.Cases, "unchanged.sql")...)
}

func TestShopAtHome(t *testing.T) {
	router := routertest.New(t, 1)
	pgtest.Exec(t, router.Connect(t), shop.Schema+shop.Data)
	allSame(t, routertest.ShopReference(t), router.URL, pgtest.Cases(t, shop.Cases, "cases/*.sql"))
}

// allSame is pgtest.Same in one mode.
func allSame(t *testing.T, reference, subject string, cases []compare.Case) {
	t.Helper()
	pair, err := compare.Open(t.Context(), reference, subject, compare.Extended)
	must(t, err)
	for _, c := range cases {
		report, err := pair.Run(t.Context(), c)
		must(t, err)
		if report.Verdict != compare.Same {
			t.Errorf("%s: %s", c.Name, report)
		}
	}
}
