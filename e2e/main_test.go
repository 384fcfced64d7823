// Package e2e tests the router as its users meet it: through real clients, in front of real servers.
package e2e

import (
	"embed"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

//go:embed testdata
var testdata embed.FS

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// routing returns the report of EXPLAIN with the given options besides ROUTING.
func routing(t testing.TB, conn *pgconn.PgConn, options, sql string) explain.Report {
	t.Helper()
	var report explain.Report
	must(t, json.Unmarshal([]byte(pgtest.Rows(t, conn, "EXPLAIN (ROUTING, FORMAT JSON"+options+") "+sql)[0]), &report))
	return report
}

// refused requires sql to fail with the SQLSTATE, with a way out, and with each of the words in its message or hint.
func refused(t testing.TB, conn *pgconn.PgConn, sql, code string, words ...string) {
	t.Helper()
	err := pgtest.Fails(t, conn, sql, code)
	if err.Hint == "" {
		t.Errorf("%s\ngave no way out: %s", sql, err.Message)
	}
	for _, word := range words {
		if !strings.Contains(err.Message+" "+err.Detail+" "+err.Hint, word) {
			t.Errorf("%s\ngave %q with hint %q, which lack %q", sql, err.Message, err.Hint, word)
		}
	}
}

// eventually waits for a condition that must come true within a time that the docs promise, or that is generous.
func eventually(t testing.TB, within time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not within %s: %s", within, what)
		}
	}
}

// as returns a URL with another login.
func as(t testing.TB, rawURL string, user *url.Userinfo) string {
	t.Helper()
	parsed, err := url.Parse(rawURL)
	must(t, err)
	parsed.User = user
	return parsed.String()
}

func try(t testing.TB, conn *pgconn.PgConn, sql string) error {
	_, err := conn.Exec(t.Context(), sql).ReadAll()
	return err
}
