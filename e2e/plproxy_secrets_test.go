package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func (r *proxyRig) stringsFromArguments(t *testing.T, conn *pgconn.PgConn) {
	for _, function := range []string{"by_argument", "by_passing"} {
		pgtest.Refused(t, conn, r.fill("SELECT "+function+"('@2@')"), "42501", "registered target")
		for _, setting := range []string{"passfile=pgpass", "service=a", "sslkey=a", "sslrootcert=a", "options=''-c role=postgres''"} {
			pgtest.Refused(t, conn, r.fill("SELECT "+function+"('@0@ "+setting+"')"), "42501", "keyword")
		}
	}
	pgtest.Want(t, conn, "SELECT by_string(), by_function(2)", "2|2")
	pgtest.Refused(t, conn, r.fill("SELECT by_argument('@2@')"), "42501", "registered target")

	// The target trusts the router's address for any role, which must not let one client be another.
	alice := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("proxy_alice")))
	pgtest.Want(t, alice, r.fill("SELECT by_argument('@0@')"), "0 proxy_alice")
	pgtest.Refused(t, alice, r.fill("SELECT by_argument('@0@ user=postgres')"), "XX000", "cannot connect")
	pgtest.Refused(t, alice, r.fill("SELECT by_argument('@0@ user=proxy_mapped password=wrong')"), "XX000", "password authentication failed")
	pgtest.Want(t, alice, r.fill(`SELECT by_argument($$@0@ user=proxy_mapped password='it\'s secret'$$)`), "0 proxy_mapped")
	pgtest.Refused(t, alice, r.fill("SELECT by_argument('@0@ user=proxy_mapped')"), "XX000", "cannot connect")
}

func (r *proxyRig) secrets(t *testing.T, conn *pgconn.PgConn) {
	alice := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("proxy_alice")))
	pgtest.Want(t, alice, "SELECT who('served')", "proxy_mapped")
	pgtest.Want(t, alice, "SELECT convert_from(decode(shunt.plproxy_find('served', '{}'), 'base64'), 'UTF8') ~ 'secret'", "f")
	pgtest.Exec(t, conn, r.fill(`
		CREATE FUNCTION with_password() RETURNS text LANGUAGE plproxy AS $$ CONNECT '@3@ user=proxy_mapped password=''it\''s secret'''; SELECT user::text; $$;
		CREATE FUNCTION with_file() RETURNS text LANGUAGE plproxy AS $$ CONNECT '@3@ password=secret passfile=pgpass'; SELECT 1; $$;
		CREATE FUNCTION escape(n integer) RETURNS integer LANGUAGE sql AS $$ SELECT length(set_config('role', 'none', true)) $$;
		CREATE FUNCTION escaping(n integer) RETURNS integer SECURITY DEFINER LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON escape(n); SELECT 1; $$;
		ALTER FUNCTION escaping OWNER TO proxy_alice`))
	pgtest.Want(t, alice, "SELECT with_password()", "proxy_mapped")
	shown := append(pgtest.Rows(t, alice, "EXPLAIN (ROUTING) SELECT with_password()"), pgtest.Fails(t, alice, "SELECT with_file()", "XX000").Error())
	if text := strings.Join(shown, "\n"); strings.Contains(text, "secret") {
		t.Errorf("a password shows in %s", text)
	}
	pgtest.Fails(t, alice, "SELECT escaping(1)", "42501") // the owner's code cannot become the router's login
}
