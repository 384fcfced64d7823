package login_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/login"
)

func TestReadVerifier(t *testing.T) {
	conn := pgtest.Connect(t, home.URL("postgres"))
	check := func(role string, wantVerifier bool, wantErr error) {
		t.Helper()
		got, err := login.ReadVerifier(t.Context(), conn, role)
		if !errors.Is(err, wantErr) || (got != "") != wantVerifier || wantVerifier && !strings.HasPrefix(got, "SCRAM-SHA-256$") {
			t.Errorf("%s: got %q, %v", role, got, err)
		}
	}
	check("alice", true, nil)
	check("by_md5", false, nil)
	check("nobody", false, login.ErrNoPassword)
	check("no_password", false, login.ErrNoPassword)
	check("expired", false, login.ErrNoPassword)

	pgtest.Exec(t, conn, "BEGIN; SET ROLE unprivileged")
	check("alice", false, nil)
	check("nobody", false, nil)

	// The grant that docs/logins.md gives. It is rolled back when the connection ends.
	pgtest.Exec(t, conn, `RESET ROLE;
		GRANT SELECT (rolname, rolpassword, rolvaliduntil) ON pg_catalog.pg_authid TO unprivileged;
		SET ROLE unprivileged`)
	check("alice", true, nil)
}
