package backup

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/manual"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/server"
)

// dump writes a dump with some options, and returns its path.
func dump(t *testing.T, url string, options ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "dump")
	pgtest.Run(t, "", "pg_dump", append(options, "--file", path, url)...)
	return path
}

// restoration returns the command that restores a dump made with some options, and stops at any error.
func restoration(path, url string, options []string) (program string, args []string) {
	if strings.Contains(strings.Join(options, " "), "--format") {
		return "pg_restore", []string{"--exit-on-error", "--dbname", url, path}
	}
	return "psql", []string{"-Xq", "--set=ON_ERROR_STOP=1", "--file", path, url}
}

// plainCopy returns one PostgreSQL into which a dump has been restored.
func plainCopy(t *testing.T, url string, options ...string) string {
	t.Helper()
	restored := routertest.Reference(t)
	program, args := restoration(dump(t, url, options...), restored, options)
	pgtest.Run(t, "", program, args...)
	return restored
}

func TestDumps(t *testing.T) {
	r, plain := routertest.Shop(t), reference(t)
	pgtest.Must(t, fixtures.Exec(t.Context(), r.URL, extras))
	want := contents(t, plainCopy(t, plain))

	for _, options := range []string{"", "--format=custom --quote-all-identifiers", "--inserts", "--format=directory --jobs=3"} {
		t.Run("through the router "+options, func(t *testing.T) {
			pgtest.SameRows(t, contents(t, plainCopy(t, r.URL+"&application_name=nightly", strings.Fields(options)...)), want)
		})
	}

	t.Run("by a role that can only read", func(t *testing.T) {
		pgtest.Exec(t, r.Connect(t), "CREATE ROLE archivist LOGIN BYPASSRLS IN ROLE pg_read_all_data")
		pgtest.SameRows(t, contents(t, plainCopy(t, r.URL+"&user=archivist", "--format=directory", "--jobs=2")), want)
	})

	t.Run("under a snapshot", func(t *testing.T) {
		holder := r.Connect(t)
		snapshot := pgtest.Rows(t, holder, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()")[0]
		pgtest.Exec(t, r.Connect(t), "DELETE FROM events; UPDATE countries SET vat = 1; UPDATE billing.invoices SET due = NULL; DELETE FROM notes")
		another := routertest.Serve(t, r.Cluster, server.Config{})
		pgtest.SameRows(t, contents(t, plainCopy(t, another.URL, "--format=directory", "--jobs=2", "--snapshot", snapshot)), want)

		conn := r.Connect(t)
		homes := pgtest.Rows(t, holder, "COMMIT; BEGIN; SELECT pg_export_snapshot()")[0]
		pgtest.Exec(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT "+quote.Literal(homes)+"; TABLE notes")
		pgtest.Fails(t, conn, "TABLE events", pgerrcode.FeatureNotSupported)
		pgtest.Fails(t, r.Connect(t), "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT 'home=1 t9=2'", pgerrcode.InvalidParameterValue)
	})

	t.Run("of a materialized view whose columns have other names", func(t *testing.T) {
		pgtest.Exec(t, r.Connect(t), `CREATE MATERIALIZED VIEW tiers (tier, "how many") AS SELECT tier + 0, count(*) FROM customers GROUP BY 1;
			ALTER MATERIALIZED VIEW spending RENAME country TO land`)
		const query = `SELECT "how many" FROM tiers ORDER BY tier; SELECT land, "Spent", note FROM spending ORDER BY 1`
		pgtest.Want(t, pgtest.Connect(t, plainCopy(t, r.URL)), query, pgtest.Rows(t, r.Connect(t), query)...)
		pgtest.Want(t, r.Connect(t), "SELECT count(*) FROM pg_matviews WHERE schemaname = 'public' AND definition !~ 'shunt'", "3")
	})

	t.Run("directly at home", func(t *testing.T) {
		r := routertest.New(t, 1)
		plainCopy(t, r.Home.URL) // nothing is missing yet
		pgtest.Exec(t, r.Connect(t), "CREATE TABLE t AS SELECT 1 AS id; CALL shunt.add_mapping('public', 't', 't1')")
		for _, options := range [][]string{nil, {"--format=custom"}} {
			restored := routertest.Reference(t)
			program, args := restoration(dump(t, r.Home.URL, options...), restored, options)
			if out, err := attempt(t, program, args...); err == nil || !strings.Contains(out, "Run pg_dump through the router") {
				t.Errorf("%s gave %v\n%s", program, err, out)
			}
			pgtest.Fails(t, pgtest.Connect(t, restored), "TABLE t", pgerrcode.FeatureNotSupported)
		}
		for part, want := range map[string]string{"--table=t": `schema "shunt" does not exist`, "--schema=public": "dump through the router"} {
			out, err := attempt(t, "pg_restore", "--dbname", routertest.Reference(t), dump(t, r.Home.URL, "--format=custom", part))
			if err == nil || !strings.Contains(out, want) {
				t.Errorf("restoring %s gave %v\n%s", part, err, out)
			}
		}
		if out, err := attempt(t, "pg_dump", "--inserts", r.Home.URL); err == nil || !strings.Contains(out, "not at home") {
			t.Errorf("a dump with --inserts gave %v", err)
		}
	})
}

func TestRestoringThroughTheRouter(t *testing.T) {
	examples, _ := documented(t)
	dumpAndRestore, load := examples[0], examples[1:]
	term, restored := manual.NewTerminal(t), routertest.Reference(t)
	term.SetService("router", reference(t)) // TestDumps dumps through a router
	term.SetService("elsewhere", restored)
	term.Run(dumpAndRestore)
	want := contents(t, plainCopy(t, restored))

	r := routertest.New(t, 3)
	pgtest.Must(t, r.Accept(t.Context(), shop.Schemas...))
	term.WriteFile("layout.sql", strings.Join(shop.LayoutStatements(), ";\n"))
	term.SetService("router", r.URL)
	term.Run(load...)
	pgtest.SameRows(t, contents(t, plainCopy(t, r.URL)), want)

	// Dropping a placed table ends its placement, unless its schema is mapped.
	pgtest.Run(t, "", "pg_restore", "--dbname", r.URL, "--clean", "--if-exists", "--single-transaction", term.Path("shop.dump"))
	pgtest.SameRows(t, contents(t, plainCopy(t, r.URL)), want)
}
