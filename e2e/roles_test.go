package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestClientsLogInAsThemselves(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	admin := r.Connect(t)
	pgtest.Exec(t, admin, `CREATE ROLE ann LOGIN PASSWORD 'sesame' IN ROLE password_login; CREATE ROLE bob LOGIN;
		CREATE TABLE docs AS SELECT g AS id, CASE WHEN g <= 10 THEN 'ann' ELSE 'bob' END AS owner FROM generate_series(1, 30) g;
		ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON docs USING (owner = current_user);
		CREATE TABLE secret AS SELECT 1 AS id;
		CREATE VIEW all_docs AS TABLE docs; CREATE VIEW my_docs WITH (security_invoker) AS TABLE docs;
		CREATE VIEW hidden AS TABLE docs; CREATE VIEW peephole AS SELECT count(*) FROM secret;
		GRANT SELECT ON docs, all_docs, my_docs, peephole TO ann, bob;
		CALL shunt.distribute_table('docs', key => 'id', targets => '{t1,t2}'); CALL shunt.add_mapping('public', 'secret', 't1')`)

	if _, err := pgconn.Connect(t.Context(), pgtest.As(t, r.URL, url.UserPassword("ann", "wrong"))); pgtest.Code(err) != pgerrcode.InvalidPassword {
		t.Errorf("a wrong password gave %v", err)
	}
	ann := pgtest.Connect(t, pgtest.As(t, r.URL, url.UserPassword("ann", "sesame")))
	pgtest.Want(t, ann, "SELECT current_user, count(*) FROM docs GROUP BY 1", "ann|10")
	pgtest.Want(t, ann, "SELECT count(*) FROM my_docs", "10")
	pgtest.Want(t, admin, "SELECT count(*) FROM my_docs; SET ROLE bob; SELECT count(*) FROM my_docs; RESET ROLE; SELECT count(*) FROM my_docs", "30", "20", "30")
	for _, sql := range []string{"TABLE secret", "SELECT * FROM docs, secret", "TABLE hidden", "CALL shunt.disable_routing()"} {
		pgtest.Fails(t, ann, sql, pgerrcode.InsufficientPrivilege)
	}
	pgtest.Refused(t, ann, "TABLE all_docs", pgerrcode.FeatureNotSupported, "public.docs")
	pgtest.Refused(t, ann, "TABLE peephole", pgerrcode.FeatureNotSupported, "add_mapping")
	pgtest.Exec(t, admin, "CALL shunt.add_mapping('public', 'peephole', 't1')")
	pgtest.Want(t, ann, "TABLE peephole", "1")
}

func TestPooledConnectionsKeepNothingOfAChangedRole(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	admin := r.Connect(t)
	login := func() *pgconn.PgConn { return pgtest.Connect(t, pgtest.As(t, r.URL, url.User("state_changed"))) }
	pgtest.Exec(t, admin, "CREATE ROLE state_changed LOGIN SUPERUSER; ALTER ROLE state_changed SET lock_timeout = '7s'")
	pgtest.Want(t, login(), "SHOW lock_timeout", "7s")
	pgtest.Exec(t, admin, "ALTER ROLE state_changed RESET ALL")
	pgtest.Want(t, login(), "SHOW lock_timeout", "0")
	pgtest.Exec(t, admin, "ALTER ROLE state_changed NOSUPERUSER")
	pgtest.Fails(t, login(), "SET SESSION AUTHORIZATION postgres", "42501")
	pgtest.Exec(t, admin, "ALTER ROLE state_changed RENAME TO state_renamed; CREATE ROLE state_changed LOGIN")
	pgtest.Want(t, login(), "SELECT current_user", "state_changed")
}

func TestNoRoleGainsARightFromTheShuntSchema(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	admin := r.Connect(t)
	pgtest.Exec(t, admin, "CREATE ROLE schema_guest LOGIN; CREATE ROLE schema_reader LOGIN IN ROLE pg_read_all_data")
	guest := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("schema_guest")))
	pgtest.Want(t, guest, `SELECT proname FROM pg_proc WHERE pronamespace = 'shunt'::regnamespace AND prokind = 'p'
		AND has_function_privilege(oid, 'EXECUTE') AND (prosecdef OR proname NOT LIKE 'plproxy%')`)
	pgtest.Want(t, guest, `SELECT relname FROM pg_class WHERE relnamespace = 'shunt'::regnamespace
		AND (has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE') OR relkind = 'r' AND has_table_privilege(oid, 'SELECT'))`)
	// Those listed name nothing without a schema.
	pgtest.Want(t, guest, `SELECT proname FROM pg_proc WHERE pronamespace = 'shunt'::regnamespace AND prosecdef AND prosqlbody IS NULL
		AND concat(proconfig) NOT LIKE '%search_path=pg_catalog, pg_temp%'
		AND proname NOT IN ('pass_gate', 'distribute_table', 'move_table', 'move_partition', 'split_partition', 'rebalance', 'refresh_copy')`)
	for _, sql := range []string{
		"EXPLAIN (ROUTING) TABLE d", "EXPLAIN (ROUTING, ANALYZE) SELECT count(*) FROM d, m", "SELECT shunt.request('disable_routing')",
		"SELECT shunt.follow_key('public', 'd', 'n'), shunt.follow_family('public', 'd')", "SELECT shunt.next_identity('d_n_seq')",
		"SELECT shunt.drop_plan_check('d', 'shunt_')", "SELECT shunt.follow_holders('table', 'public', 'm', '[]')",
	} {
		pgtest.Fails(t, guest, sql, pgerrcode.InsufficientPrivilege)
	}
	pgtest.Fails(t, guest, "SELECT shunt.finish_change(9, '[]', '{}')", pgerrcode.ObjectNotInPrerequisiteState)
	pgtest.Want(t, guest, "SELECT shunt.follow_name('table', 'public', 'd', '', ''); SELECT count(*) FROM shunt.placements WHERE object_name = 'd'", "", "2")
	pgtest.Want(t, pgtest.Connect(t, pgtest.As(t, r.URL, url.User("schema_reader"))), "SELECT conninfo FROM shunt.target")
}

func TestVerifiersThatDiffer(t *testing.T) {
	t.Parallel()
	certificate, err := fixtures.NewCertificate("pgshunt")
	pgtest.Must(t, err)
	r := spread(t, server.Config{TLS: certificate.TLS})
	const create = "CREATE ROLE %s LOGIN PASSWORD 'sesame' IN ROLE password_login"
	pgtest.Must(t, fixtures.Exec(t.Context(), r.Targets[0].URL, fmt.Sprintf(create, "salted_twice")))
	pgtest.Exec(t, r.Connect(t), fmt.Sprintf(create+";"+create+"; GRANT SELECT ON d TO salted_twice, salted_once", "salted_twice", "salted_once"))
	login := func(role, options string) *pgconn.PgConn {
		return pgtest.Connect(t, strings.Replace(pgtest.As(t, r.URL, url.UserPassword(role, "sesame")), "sslmode=disable", options, 1))
	}
	const count = "SELECT count(*) FROM d"
	pgtest.Want(t, login("salted_once", "sslmode=require&require_auth=scram-sha-256"), count, "100")
	pgtest.Want(t, login("salted_twice", "sslmode=require&require_auth=password"), count, "100")
	pgtest.Refused(t, login("salted_twice", "sslmode=disable&require_auth=scram-sha-256"), count, pgerrcode.InvalidPassword, "TLS")
}
