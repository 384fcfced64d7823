// Package backup tests docs/backup.md, with PostgreSQL's own programs.
package backup

import (
	_ "embed"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

//go:embed testdata/extras.sql
var extras string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// attempt runs one of PostgreSQL's programs, and returns all that it prints.
func attempt(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	path, err := fixtures.Binary(program)
	must(t, err)
	out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	return string(out), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := attempt(t, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%.3000s", program, args, err, out)
	}
	return out
}

func reference(t *testing.T) string {
	t.Helper()
	return routertest.Reference(t, shop.Schema, shop.Data, extras)
}

// contents returns the lines of a database's dump.
func contents(t *testing.T, url string) []string {
	t.Helper()
	return slices.DeleteFunc(strings.Split(run(t, "pg_dump", url), "\n"), func(line string) bool {
		return strings.HasPrefix(line, `\restrict`) || strings.HasPrefix(line, `\unrestrict`) // these have a random key
	})
}

// sameContents takes no notice of the order, since rows have none.
func sameContents(t *testing.T, got, want []string) {
	t.Helper()
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	for line, n := range surplus {
		if n != 0 {
			t.Errorf("the dump has %+d of %q", n, line)
		}
	}
}
