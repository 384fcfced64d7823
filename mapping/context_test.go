package mapping

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestTrimContext(t *testing.T) {
	const (
		fail      = "PL/pgSQL function shunt.fail(text,text,text) line 1 at RAISE\nSQL statement \"SELECT shunt.fail('2BP01',\n 'x')\"\n"
		guard     = "PL/pgSQL function shunt.guard(regclass) line 17 at RAISE"
		procedure = "PL/pgSQL function shunt.remove_target(text) line 13 at PERFORM"
		users     = "SQL statement \"TABLE orders\"\nPL/pgSQL function report() line 1 at PERFORM"
	)
	for context, want := range map[string]string{
		"":                              "",
		fail + procedure:                "",
		fail + procedure + "\n" + users: users,
		guard:                           "",
		guard + "\n" + users:            users,
		users:                           users,
		procedure:                       procedure, // an error that was not meant
	} {
		report := &pgconn.PgError{Where: context}
		if TrimContext(report); report.Where != want {
			t.Errorf("%q became %q, want %q", context, report.Where, want)
		}
	}
}
