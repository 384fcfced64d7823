package e2e

import (
	"slices"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestPLProxyIsTheRealOne(t *testing.T) {
	t.Parallel()
	r, oracle := newProxyRig(t, server.Config{}), realProxy(t)
	pgtest.Must(t, fixtures.Exec(t.Context(), oracle, r.fill(proxyScript(t, "proxy.sql"))))
	pgtest.Want(t, pgtest.Connect(t, oracle), "SELECT count(*) FROM pg_extension WHERE extname = 'plproxy'", "1")
	pgtest.Want(t, r.Connect(t), "SELECT count(*) FROM pg_proc WHERE probin ~ 'plproxy'", "0")

	cases := pgtest.Cases(t, testdata, "testdata/plproxy/cases/*.sql")
	for _, c := range cases {
		for i := range c.Statements {
			c.Statements[i].SQL = r.fill(c.Statements[i].SQL)
		}
	}
	pgtest.Same(t, oracle, r.URL, cases...)

	// Each dump is loaded by psql, and must then answer as the oracle does.
	calls := slices.DeleteFunc(cases, func(c compare.Case) bool {
		return !slices.Contains([]string{"all", "roles", "explicit select", "under aggregates and joins"}, c.Name)
	})
	for name, source := range map[string]string{"a dump of the real one": oracle, "a dump through the router": r.URL} {
		t.Run(name, func(t *testing.T) {
			fresh := routertest.Serve(t, routertest.Cluster(t, 0), server.Config{})
			pgtest.Run(t, pgtest.Run(t, "", "pg_dump", source), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", fresh.URL)
			pgtest.SameIn(t, compare.Extended, oracle, fresh.URL, calls...)
		})
	}
	t.Run("a dump restores with no router", func(t *testing.T) {
		plain := routertest.Reference(t)
		pgtest.Run(t, pgtest.Run(t, "", "pg_dump", r.URL), "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", plain)
		pgtest.Refused(t, pgtest.Connect(t, plain), "SELECT age_of('user1')", "0A000", "router")
	})
	list := []string{"--no-psqlrc", "--no-align", `--command=\df public.o*`}
	if got, want := pgtest.Run(t, "", "psql", append(list, r.URL)...), pgtest.Run(t, "", "psql", append(list, oracle)...); got != want {
		t.Errorf("\\df gave\n%s\nwant\n%s", got, want)
	}
}

// realProxy returns the URL of an empty database on a server that has the real extension.
func realProxy(t *testing.T) string {
	address := pgtest.Database(t, pgtest.Start(t, fixtures.Options{Installation: fixtures.WithPLProxy}))
	pgtest.Must(t, fixtures.Exec(t.Context(), address, proxyRoles))
	return address
}
