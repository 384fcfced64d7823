//go:build drivers

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// These are where Debian's packages put them.
const (
	python     = "/usr/bin/python3"
	jdbcDriver = "/usr/share/java/postgresql.jar"
)

// command is the program that takes the URL as its last argument.
func command(words ...string) program {
	return func(t *testing.T, url string) string { return output(t, append(words, url)...) }
}

func TestPsycopg(t *testing.T)    { onEveryLayout(t, command(python, "with_psycopg.py")) }
func TestAsyncpg(t *testing.T)    { onEveryLayout(t, command(python, "with_asyncpg.py")) }
func TestSQLAlchemy(t *testing.T) { onEveryLayout(t, command(python, "with_sqlalchemy.py")) }
func TestNode(t *testing.T)       { onEveryLayout(t, command("node", "with_node.js")) }

func TestJDBC(t *testing.T) {
	onEveryLayout(t, command("java", "-XX:TieredStopAtLevel=1", "-cp", jdbcDriver, "WithJDBC.java"))
}

func TestDjango(t *testing.T) {
	manage := func(t *testing.T, url, step string) string { return output(t, python, "django/manage.py", url, step) }
	reference := routertest.Reference(t)
	want := manage(t, reference, "begin") + manage(t, reference, "finish")

	const mapped = "CALL shunt.add_mapping('public', '*', 't1');"
	const copied = mapped + "CALL shunt.add_mapping('public', '*', 't2');"
	// Django's other tables have unique keys besides their ids.
	var distributed strings.Builder
	for table, key := range map[string]string{"library_book": "id", "django_admin_log": "id", "django_session": "session_key"} {
		fmt.Fprintf(&distributed, "CALL shunt.distribute_table('%s', key => '%s', targets => '{t1,t2}');", table, key)
	}
	for name, layout := range map[string]struct{ first, between string }{
		"mapped first":        {first: mapped},
		"copied first":        {first: copied},
		"mapped between":      {between: mapped},
		"distributed between": {between: copied + distributed.String()},
	} {
		t.Run(name, func(t *testing.T) {
			r := routertest.New(t, 2)
			pgtest.Must(t, fixtures.Exec(t.Context(), r.URL, layout.first))
			got := manage(t, r.URL, "begin")
			pgtest.Must(t, fixtures.Exec(t.Context(), r.URL, layout.between))
			sameTranscript(t, got+manage(t, r.URL, "finish"), want)
		})
	}
}
