package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// managed returns a router whose servers are as a provider gives them: no superuser can log in, and every
// connection needs a password and TLS. Its URLs log in as the role that owns the databases, with verify-full.
func managed(t *testing.T) *routertest.Router {
	certificate, err := fixtures.NewCertificate("pgshunt")
	pgtest.Must(t, err)
	root := filepath.Join(t.TempDir(), "root.crt")
	pgtest.Must(t, os.WriteFile(root, []byte(certificate.Cert), 0o600))
	var urls []string
	for range 3 {
		s := pgtest.Start(t, fixtures.Options{
			HBA:      "host postgres postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
			Settings: map[string]string{"ssl": "on", "max_prepared_transactions": "20"},
			Files:    map[string]string{"server.crt": certificate.Cert, "server.key": certificate.Key},
		})
		pgtest.Must(t, fixtures.Exec(t.Context(), s.URL("postgres"), "CREATE DATABASE shop"))
		pgtest.Must(t, fixtures.Exec(t.Context(), s.URL("postgres"), `CREATE ROLE admin LOGIN CREATEROLE PASSWORD 'admin secret';
			ALTER DATABASE shop OWNER TO admin; ALTER ROLE postgres NOLOGIN`))
		address := fmt.Sprintf("postgres://admin:admin%%20secret@127.0.0.1:%d/shop?sslmode=verify-full&sslrootcert=%s", s.Port, url.QueryEscape(root))
		urls = append(urls, address)
	}
	c, err := cluster.New(t.Context(), urls[0], urls[1:]...)
	pgtest.Must(t, err)
	return routertest.Ready(t, c, server.Config{TLS: certificate.TLS})
}

func refusedLogin(t *testing.T, address, code string) {
	t.Helper()
	pgtest.WantCode(t, fixtures.Exec(t.Context(), address), code)
}

func TestWithoutASuperuser(t *testing.T) {
	t.Parallel()
	r := managed(t)
	admin := r.Connect(t)
	login := func(role, password string) string { return pgtest.As(t, r.URL, url.UserPassword(role, password)) }
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[0].URL), "CREATE ROLE app LOGIN PASSWORD 'two'; GRANT app TO admin") // it was there before the router
	pgtest.Exec(t, admin, `CREATE ROLE owner LOGIN PASSWORD 'one'; CREATE ROLE users; CREATE ROLE app LOGIN PASSWORD 'two' IN ROLE users;
		GRANT owner TO admin; GRANT CREATE ON SCHEMA public TO owner`)
	owner := pgtest.Connect(t, login("owner", "one"))
	pgtest.Exec(t, owner, `CREATE TABLE a (id integer PRIMARY KEY, n integer); CREATE TABLE b (LIKE a); CREATE TABLE c (LIKE a);
		CREATE TABLE d (id serial PRIMARY KEY, tenant integer); INSERT INTO d (tenant) SELECT g % 2 FROM generate_series(1, 20) g;
		INSERT INTO a VALUES (1, 0); INSERT INTO b TABLE a; INSERT INTO c TABLE a;
		ALTER TABLE d ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON d USING (tenant = current_setting('app.tenant')::integer);
		GRANT ALL ON a, b, c, d, d_id_seq TO users`)
	pgtest.Exec(t, admin, `CALL shunt.add_mapping('public', 'a', 't1'); CALL shunt.add_mapping('public', 'b', 't2');
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}')`)
	app := pgtest.Connect(t, login("app", "two"))

	t.Run("reads and writes", func(t *testing.T) {
		pgtest.Want(t, app, "SET app.tenant = 1; INSERT INTO d (tenant) VALUES (1), (1); SELECT count(*), currval('d_id_seq') FROM d", "12|22")
		pgtest.Exec(t, app, "BEGIN; UPDATE a SET n = 1; UPDATE b SET n = 1; UPDATE c SET n = 1; COMMIT")
		pgtest.Exec(t, app, "SET ROLE users; UPDATE c SET n = 2; RESET ROLE")
		pgtest.Want(t, app, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT a.n + b.n + c.n FROM a, b, c; COMMIT", "4")
	})

	t.Run("a slow write on several targets", func(t *testing.T) {
		pgtest.Want(t, app, "WITH u AS (UPDATE d SET tenant = 1 WHERE pg_sleep(0.02) IS NOT NULL RETURNING 1) SELECT count(*) FROM u", "12")
	})

	t.Run("a deadlock across targets", func(t *testing.T) {
		pgtest.Exec(t, app, "BEGIN; UPDATE a SET n = 1")
		pgtest.Exec(t, owner, "BEGIN; UPDATE b SET n = 1")
		requireOneDeadlock(t, pgtest.Background(t, app, "UPDATE b SET n = 1"), pgtest.Background(t, owner, "UPDATE a SET n = 1"))
		pgtest.Exec(t, app, "ROLLBACK")
		pgtest.Exec(t, owner, "ROLLBACK")
	})

	t.Run("recovery", func(t *testing.T) {
		home, target := pgtest.Connect(t, r.Home.URL), pgtest.Connect(t, pgtest.As(t, r.Targets[0].URL, url.UserPassword("app", "two")))
		watcher := pgtest.Connect(t, r.Targets[0].URL)
		routerID, err := r.RouterID(t.Context())
		pgtest.Must(t, err)
		// Two parts that a router left behind, of which it had decided one.
		pgtest.Exec(t, home, "BEGIN; INSERT INTO shunt.decision VALUES ('1.1', '{1}'); SELECT pg_advisory_xact_lock(1)")
		for i, id := range []string{"1.1", "1.2"} {
			pgtest.Exec(t, target, fmt.Sprintf("BEGIN; INSERT INTO a VALUES (%d, 0); PREPARE TRANSACTION 'pgshunt %s %s 1'", 10+i, routerID, id))
		}
		pgtest.Exec(t, home, "COMMIT")
		pgtest.Eventually(t, "recovery is done", nothingPrepared(t, []*pgconn.PgConn{watcher}))
		pgtest.Want(t, app, "SELECT id FROM a WHERE id >= 10", "10")
	})

	t.Run("DDL and roles", func(t *testing.T) {
		pgtest.Exec(t, admin, "CREATE ROLE late LOGIN PASSWORD 'three'; CREATE ROLE heir; GRANT heir TO admin; GRANT CREATE ON SCHEMA public TO heir")
		pgtest.Exec(t, owner, "ALTER TABLE d ADD note text; CREATE INDEX ON d (note); GRANT SELECT ON c TO late; TRUNCATE b")
		pgtest.Exec(t, owner, "VACUUM ANALYZE d")
		late := pgtest.Connect(t, login("late", "three"))
		pgtest.Want(t, late, "SELECT n FROM c", "2")
		pgtest.Fails(t, late, "TABLE b", pgerrcode.InsufficientPrivilege)
		pgtest.Exec(t, admin, "GRANT users TO late")
		pgtest.Want(t, late, "TABLE b")
		pgtest.Exec(t, admin, "ALTER TABLE b OWNER TO heir")
		pgtest.Exec(t, admin, "REVOKE users FROM late; REVOKE ALL ON c FROM late")
		pgtest.Fails(t, late, "TABLE c", pgerrcode.InsufficientPrivilege)
		pgtest.Exec(t, admin, "DROP ROLE late; DROP TABLE b")
		pgtest.Want(t, pgtest.Connect(t, r.Targets[1].URL), "SELECT FROM pg_roles WHERE rolname = 'late'")
	})

	t.Run("pooled connections let nobody in", func(t *testing.T) {
		refusedLogin(t, strings.Replace(login("app", "two"), "verify-full", "disable", 1), pgerrcode.InvalidAuthorizationSpecification)
		for _, step := range []struct{ change, code, undo string }{
			{"ALTER ROLE app NOLOGIN", pgerrcode.InvalidAuthorizationSpecification, "ALTER ROLE app LOGIN"},
			{"ALTER ROLE app VALID UNTIL '2001-01-01'", pgerrcode.InvalidPassword, "ALTER ROLE app VALID UNTIL 'infinity'"},
			{"REVOKE CONNECT ON DATABASE shop FROM PUBLIC", pgerrcode.InsufficientPrivilege, "GRANT CONNECT ON DATABASE shop TO PUBLIC"},
			{"ALTER ROLE app PASSWORD NULL", pgerrcode.InvalidPassword, "ALTER ROLE app PASSWORD 'new'"},
		} {
			pgtest.Exec(t, admin, step.change)
			refusedLogin(t, login("app", "two"), step.code)
			pgtest.Exec(t, admin, step.undo)
		}
		refusedLogin(t, login("app", "two"), pgerrcode.InvalidPassword)
		pgtest.Exec(t, pgtest.Connect(t, r.Targets[0].URL), "ALTER ROLE app PASSWORD 'new'")
		pgtest.Want(t, pgtest.Connect(t, login("app", "new")), "SET app.tenant = 1; SELECT count(*) FROM d", "12")
	})

	t.Run("a target must be who it says", func(t *testing.T) {
		elsewhere := strings.Replace(r.Targets[0].URL, "127.0.0.1", "localhost", 1)
		pgtest.Refused(t, admin, "CALL shunt.alter_target('t1', '"+elsewhere+"')", pgerrcode.SQLClientUnableToEstablishSQLConnection, "certificate")
	})
}
