package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
)

func TestShop(t *testing.T) {
	reference, router := routertest.ShopReference(t), routertest.Shop(t)
	pgtest.Same(t, reference, router.URL, pgtest.Cases(t, shop.Cases, "cases/*.sql", "unchanged.sql")...)
}

func TestShopAtHome(t *testing.T) {
	router := routertest.New(t, 1)
	pgtest.Exec(t, router.Connect(t), shop.Schema+shop.Data)
	pgtest.Same(t, routertest.ShopReference(t), router.URL, pgtest.Cases(t, shop.Cases, "cases/*.sql")...)
}
