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
	t.Parallel()
	reference, router := routertest.ShopReference(t), routertest.Shop(t)
	cases := pgtest.Cases(t, shop.Cases, "cases/*.sql")
	pgtest.Same(t, reference, router.URL, append(cases, pgtest.Cases(t, testdata, "testdata/shop/*.sql")...)...)
	t.Run("no pushdown", func(t *testing.T) {
		pgtest.SameIn(t, compare.Extended, reference, routertest.Serve(t, router.Cluster, server.Config{NoPushdown: true}).URL, cases...)
	})
	pgtest.Same(t, reference, router.URL, pgtest.Cases(t, shop.Cases, "unchanged.sql")...)
}

func TestShopAtHome(t *testing.T) {
	t.Parallel()
	router := routertest.New(t, 1)
	pgtest.Exec(t, router.Connect(t), shop.Schema+shop.Data)
	pgtest.SameIn(t, compare.Extended, routertest.ShopReference(t), router.URL, pgtest.Cases(t, shop.Cases, "cases/*.sql")...)
}
