package reshape_test

import (
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/roles"
)

func TestEnsureRole(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	pgtest.Exec(t, r.home, `CREATE ROLE late_staff; CREATE ROLE "Late O'Comer" LOGIN PASSWORD 'one' BYPASSRLS IN ROLE late_staff, pg_read_server_files;
		CREATE ROLE late_local LOGIN PASSWORD 'home'`)
	pgtest.Exec(t, r.on[1], "CREATE ROLE late_local PASSWORD 'target'")
	const late = `SELECT rolpassword, rolcanlogin, rolbypassrls, pg_has_role(oid, 'late_staff', 'USAGE') FROM pg_authid WHERE rolname = 'Late O''Comer'`
	for _, ddl := range []string{"", `ALTER ROLE "Late O'Comer" PASSWORD 'two' NOBYPASSRLS; REVOKE late_staff FROM "Late O'Comer"`} {
		pgtest.Exec(t, r.home, ddl)
		pgtest.Must(t, roles.Ensure(t.Context(), r.watcher, 1, "Late O'Comer", nil))
		pgtest.Want(t, r.on[1], late, pgtest.Rows(t, r.home, late)...)
	}
	pgtest.Want(t, r.on[1], "SELECT pg_has_role('Late O''Comer', 'pg_read_server_files', 'USAGE')", "f")

	const local = "SELECT rolpassword, rolcanlogin FROM pg_authid WHERE rolname = 'late_local'"
	before := pgtest.Rows(t, r.on[1], local)
	pgtest.Must(t, roles.Ensure(t.Context(), r.watcher, 1, "late_local", nil))
	pgtest.Want(t, r.on[1], local, before...)
}

func TestTargetLoginWithoutSuperuser(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	server := pgtest.Shared(t, 1)
	admin := pgtest.Connect(t, server.URL("postgres"))
	pgtest.Exec(t, admin, "CREATE ROLE modest LOGIN CREATEROLE")
	pgtest.Exec(t, admin, "CREATE DATABASE modest OWNER modest")
	url := strings.Replace(server.URL("modest"), "postgres@", "modest@", 1)
	r.apply(r.addTarget(url, url, "app"))

	pgtest.Exec(t, r.home, `CREATE ROLE modest_owner; CREATE SCHEMA app AUTHORIZATION modest_owner; SET ROLE modest_owner;
		CREATE TABLE app.t (id serial PRIMARY KEY); INSERT INTO app.t DEFAULT VALUES; RESET ROLE;
		CREATE TABLE t AS SELECT 1 AS id`)
	r.apply("CALL shunt.add_mapping('app', 't', 't1')")
	pgtest.Want(t, r.on[1], "INSERT INTO app.t DEFAULT VALUES RETURNING id; SELECT tableowner FROM pg_tables WHERE tablename = 't'", "2", "modest_owner")

	// The login may not give a table to postgres, and so keeps it.
	r.apply(mapTo("t", "t1"))
	pgtest.Want(t, r.on[1], "TABLE public.t", "1")
	if got := r.watcher.Snapshot().Relations[public("t")].Copies; got != mapping.SetOf(1) {
		t.Errorf("t is on %v", got)
	}
}
