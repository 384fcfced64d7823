package e2e

import (
	"net/url"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestGrantsAndPoliciesReachTheTargets(t *testing.T) {
	t.Parallel()
	r, admin := placedLibrary(t, distributed)
	pgtest.Exec(t, admin, `CREATE ROLE ddl_readers; CREATE ROLE ddl_reader LOGIN PASSWORD 'secret' IN ROLE ddl_readers;
		GRANT SELECT ON ALL TABLES IN SCHEMA public TO ddl_readers`)
	reader := pgtest.Connect(t, pgtest.As(t, r.URL, url.UserPassword("ddl_reader", "secret")))
	const count = "SELECT count(id) FROM books"
	for _, step := range []struct{ ddl, want string }{
		{"", "30"},
		{"ALTER TABLE books ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON books TO ddl_readers USING (id < 4)", "3"},
		{"ALTER POLICY few ON books USING (id < 6); ALTER POLICY few ON books RENAME TO five", "5"},
		{"ALTER ROLE ddl_reader BYPASSRLS", "30"},
		{"ALTER ROLE ddl_reader NOBYPASSRLS; DROP POLICY five ON books", "0"},
		{"ALTER TABLE books DISABLE ROW LEVEL SECURITY; REVOKE ddl_readers FROM ddl_reader", ""},
		{"GRANT ddl_readers TO ddl_reader", "30"},
		{"REVOKE ALL ON ALL TABLES IN SCHEMA public FROM ddl_readers", ""},
		{"GRANT SELECT (id) ON books TO ddl_reader", "30"},
		{"DROP OWNED BY ddl_reader", ""},
		{"BEGIN; GRANT SELECT ON books TO ddl_reader; GRANT pg_read_all_data TO ddl_reader; ROLLBACK", ""},
	} {
		if pgtest.Exec(t, admin, step.ddl); step.want == "" {
			pgtest.Fails(t, reader, count, pgerrcode.InsufficientPrivilege)
		} else {
			pgtest.Want(t, reader, count, step.want)
		}
	}
	for _, sql := range []string{"ALTER TABLE books ADD n integer", "TRUNCATE books", "DROP TABLE books", "CREATE INDEX ON books (title)"} {
		pgtest.Fails(t, reader, sql, pgerrcode.InsufficientPrivilege)
	}
	requireAgreement(t, r)

	home, target := pgtest.Connect(t, r.Home.URL), pgtest.Connect(t, r.Targets[0].URL)
	const role = "SELECT rolpassword, rolcanlogin FROM pg_authid WHERE rolname = 'ddl_reader'"
	pgtest.Exec(t, admin, "ALTER ROLE ddl_reader PASSWORD 'another'")
	pgtest.Want(t, target, role, pgtest.Rows(t, home, role)...)
	pgtest.Exec(t, home, "ALTER ROLE ddl_reader NOLOGIN")
	pgtest.Eventually(t, "a change made directly at home arrives", func() bool {
		return pgtest.Rows(t, target, role)[0] == pgtest.Rows(t, home, role)[0]
	})
	pgtest.Exec(t, admin, "GRANT SELECT ON books TO ddl_readers")
	pgtest.Refused(t, admin, "ALTER ROLE ddl_readers RENAME TO ddl_others", pgerrcode.FeatureNotSupported, "renamed")
	pgtest.Exec(t, admin, "DROP OWNED BY ddl_readers; DROP ROLE ddl_reader, ddl_readers")
	pgtest.Want(t, target, "SELECT rolname FROM pg_roles WHERE rolname LIKE 'ddl_reader%'")
}

func TestAnOwnerNeedsNoSuperuser(t *testing.T) {
	t.Parallel()
	r, admin := placedLibrary(t, distributed+wholeSchema)
	pgtest.Exec(t, admin, `CREATE ROLE ddl_owner LOGIN PASSWORD 'secret'; CREATE ROLE ddl_guest; GRANT CREATE ON SCHEMA public TO ddl_owner;
		ALTER TABLE authors OWNER TO ddl_owner; ALTER TABLE books OWNER TO ddl_owner`)
	owner := pgtest.Connect(t, pgtest.As(t, r.URL, url.UserPassword("ddl_owner", "secret")))
	pgtest.Exec(t, owner, `ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO ddl_guest;
		CREATE TYPE state AS ENUM ('in', 'out'); ALTER TABLE books ADD state state DEFAULT 'in', ADD n serial;
		CREATE INDEX ON books (state); ALTER TABLE books ADD FOREIGN KEY (author) REFERENCES authors; ALTER TABLE books RENAME author TO writer;
		CREATE TABLE loans (id serial PRIMARY KEY); INSERT INTO loans DEFAULT VALUES; ALTER TABLE loans RENAME TO lent`)
	pgtest.Want(t, owner, "SELECT count(*) FROM books WHERE state = 'in' AND writer = 2", "3")
	pgtest.Exec(t, owner, `ALTER TABLE authors ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY few ON authors USING (id < 3);
		CREATE MATERIALIZED VIEW seen AS SELECT count(*) FROM authors WITH NO DATA`)
	pgtest.Want(t, admin, "REFRESH MATERIALIZED VIEW seen; SELECT *, current_user FROM seen", "2|postgres")
	pgtest.Want(t, admin, "SET ROLE ddl_guest; TABLE lent; RESET ROLE", "1")
	requireAgreement(t, r)

	pgtest.Exec(t, admin, "REASSIGN OWNED BY ddl_owner TO ddl_guest")
	pgtest.Fails(t, owner, "TABLE books", pgerrcode.InsufficientPrivilege)
	requireAgreement(t, r)
	pgtest.Exec(t, admin, "DROP OWNED BY ddl_guest")
	pgtest.Want(t, admin, "TABLE shunt.placements")
	requireAgreement(t, r)
}
