package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/tpch"
)

func TestTPCH(t *testing.T) {
	t.Parallel()
	queries, err := tpch.Queries(tpch.SmallestScale)
	if err != nil {
		t.Fatal(err)
	}
	load := tpch.Load(tpch.SmallestScale)

	router := routertest.New(t, 2)
	pgtest.Exec(t, pgtest.Connect(t, router.Home.URL), load)
	pgtest.Exec(t, router.Connect(t), tpch.Layout)
	for _, target := range router.Targets {
		pgtest.Exec(t, pgtest.Connect(t, target.URL), "ANALYZE")
	}
	pgtest.Same(t, routertest.Reference(t, load, "ANALYZE"), router.URL, queries...)
}
