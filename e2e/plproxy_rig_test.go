package e2e

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// A proxyRig is a router with the functions of testdata/plproxy, and four partitions, of which the first two are its targets.
type proxyRig struct {
	*routertest.Router
	urls, conninfos []string
	filler          *strings.Replacer
}

// proxyRoles may find the roles that an earlier test has left on a server.
const proxyRoles = `DO $$ BEGIN
	CREATE ROLE proxy_alice LOGIN; CREATE ROLE proxy_bob LOGIN;
	CREATE ROLE proxy_mapped LOGIN PASSWORD 'it''s secret' IN ROLE ` + fixtures.PasswordRole + `;
EXCEPTION WHEN duplicate_object THEN END $$`

func newProxyRig(t *testing.T, config server.Config) *proxyRig {
	for i := range 2 {
		pgtest.Must(t, fixtures.Exec(t.Context(), pgtest.Shared(t, i).URL("postgres"), proxyRoles))
	}
	r := &proxyRig{Router: routertest.Ready(t, routertest.Cluster(t, 2), config)}
	r.urls = []string{r.Targets[0].URL, r.Targets[1].URL, pgtest.Database(t, pgtest.Shared(t, 1)), pgtest.Database(t, pgtest.Shared(t, 1))}
	pairs := []string{"@URL@", r.urls[3]}
	for i, address := range r.urls {
		u, err := url.Parse(address)
		pgtest.Must(t, err)
		r.conninfos = append(r.conninfos, fmt.Sprintf("host=%s port=%s dbname=%s", u.Hostname(), u.Port(), u.Path[1:]))
		pairs = append(pairs, fmt.Sprintf("@%d@", i), r.conninfos[i])
		pgtest.Must(t, fixtures.Exec(t.Context(), address, strings.ReplaceAll(proxyScript(t, "partition.sql"), "@NUMBER@", strconv.Itoa(i))))
	}
	r.filler = strings.NewReplacer(pairs...)
	pgtest.Must(t, fixtures.Exec(t.Context(), r.URL, r.fill(proxyScript(t, "proxy.sql")),
		"CALL shunt.distribute_table('people', key => 'id', targets => '{t1,t2}')"))
	return r
}

func proxyScript(t *testing.T, name string) string {
	script, err := testdata.ReadFile("testdata/plproxy/" + name)
	pgtest.Must(t, err)
	return string(script)
}

// fill puts the partitions' connection strings in a text.
func (r *proxyRig) fill(sql string) string { return r.filler.Replace(sql) }
