// Package backup tests docs/backup.md, with PostgreSQL's own programs.
package backup

import (
	_ "embed"
	"slices"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

//go:embed testdata/extras.sql
var extras string

// attempt runs one of PostgreSQL's programs, and returns all that it prints.
func attempt(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	out, err := pgtest.Command(t, program, args...).CombinedOutput()
	return string(out), err
}

func reference(t *testing.T) string {
	t.Helper()
	return routertest.Reference(t, shop.Schema, shop.Data, extras)
}

// contents returns the lines of a database's dump.
func contents(t *testing.T, url string) []string {
	t.Helper()
	return slices.DeleteFunc(strings.Split(pgtest.Run(t, "", "pg_dump", url), "\n"), func(line string) bool {
		return strings.HasPrefix(line, `\restrict`) || strings.HasPrefix(line, `\unrestrict`) // these have a random key
	})
}
