package installer_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// installed returns a connection to a new database that has the shunt schema.
func installed(t *testing.T) *pgconn.PgConn {
	t.Helper()
	url := pgtest.Database(t, pgtest.Shared(t, 0))
	conn := pgtest.Connect(t, url)
	if err := installer.Install(t.Context(), conn); err != nil {
		t.Fatalf("%v\n%+v", err, *sqlerr.From(err))
	}
	return conn
}

func TestInstallConcurrentlyWithoutSuperuser(t *testing.T) {
	url := pgtest.Database(t, pgtest.Shared(t, 0))
	admin := pgtest.Connect(t, url)
	pgtest.Exec(t, admin, fmt.Sprintf("CREATE ROLE installer; GRANT CREATE ON DATABASE %s TO installer",
		pgtest.Rows(t, admin, "SELECT quote_ident(current_database())")[0]))
	var group errgroup.Group
	for range 3 {
		conn := pgtest.Connect(t, url)
		pgtest.Exec(t, conn, "SET ROLE installer")
		group.Go(func() error { return installer.Install(t.Context(), conn) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	id := pgtest.Rows(t, admin, "SELECT shunt.router_id()")
	if err := installer.Install(t.Context(), admin); err != nil {
		t.Fatal(err)
	}
	pgtest.Want(t, admin, "SELECT shunt.router_id()", id...)
}

func TestInstallRefusesNewerFormat(t *testing.T) {
	conn := installed(t)
	pgtest.Exec(t, conn, "UPDATE shunt.installation SET format = format + 1")
	err := installer.Install(t.Context(), conn)
	if err == nil || sqlerr.From(err).Code != pgerrcode.ObjectNotInPrerequisiteState || conn.TxStatus() != 'I' {
		t.Errorf("got %v in state %c", err, conn.TxStatus())
	}
}

func TestPublicPrivileges(t *testing.T) {
	conn := installed(t)
	pgtest.Want(t, conn, `SELECT proname FROM pg_proc WHERE pronamespace = 'shunt'::regnamespace AND prokind = 'p'
		AND has_function_privilege('public', oid, 'EXECUTE') AND (prosecdef OR proname NOT LIKE 'plproxy%')`) // those stand for CREATE and DROP EXTENSION
	pgtest.Want(t, conn, `SELECT relname FROM pg_class WHERE relnamespace = 'shunt'::regnamespace AND relkind = 'r'
		AND has_table_privilege('public', oid, 'SELECT, INSERT, UPDATE, DELETE')`)
	pgtest.Want(t, conn, `BEGIN; CREATE ROLE onlooker; SET LOCAL ROLE onlooker; TABLE shunt.targets; TABLE shunt.mappings;
		TABLE shunt.partitions; TABLE shunt.placements; TABLE shunt.accepted_mappings; TABLE shunt.objects; ROLLBACK`)
	_ = pgtest.Fails(t, conn, "SELECT shunt.finish_change(9, '[]', '{}')", pgerrcode.ObjectNotInPrerequisiteState)
}

func TestSignature(t *testing.T) {
	conn := installed(t)
	pgtest.Exec(t, conn, shop.Schema+"CREATE ROLE signer")
	const signature = "SELECT shunt.signature('public.orders')"
	before := pgtest.Rows(t, conn, signature)
	pgtest.Want(t, conn, `BEGIN; SET LOCAL ROLE signer; SET LOCAL search_path = ''; SET LOCAL DateStyle = 'German';
		SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL quote_all_identifiers = on;`+signature+"; ROLLBACK", before...)
	for _, ddl := range []string{
		"ALTER TABLE orders ADD x int",
		"ALTER TABLE orders ALTER coupon SET DEFAULT 'x'",
		"ALTER TABLE orders ALTER coupon SET NOT NULL",
		`ALTER TABLE orders ALTER coupon TYPE text COLLATE "C"`,
		"ALTER TABLE orders ADD CHECK (id > 0)",
		"ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
		"ALTER TABLE orders OWNER TO signer",
		"CREATE INDEX ON orders (total)",
		"CREATE POLICY p ON orders USING (true)",
		"CREATE TRIGGER t BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
		"CREATE TABLE heir () INHERITS (orders)",
		"GRANT SELECT (id) ON orders TO PUBLIC",
		"DO $$ BEGIN PERFORM shunt.set_guards('orders'); END $$",
	} {
		if slices.Equal(pgtest.Rows(t, conn, "BEGIN;"+ddl+";"+signature+"; ROLLBACK"), before) {
			t.Errorf("%s left the signature as it was", ddl)
		}
	}
}

func TestObjectIdentities(t *testing.T) {
	a := installed(t)
	b := installed(t)
	const objects = `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t (m mood); CREATE COLLATION c FROM "C";
		CREATE FUNCTION f(mood, mood) RETURNS mood LANGUAGE sql AS 'SELECT $1';
		CREATE OPERATOR + (function = f, leftarg = mood, rightarg = mood);
		CREATE AGGREGATE first(mood) (sfunc = f, stype = mood); CREATE TEMP TABLE scratch ();`
	const identities = "SELECT identity FROM shunt.objects ORDER BY 1"
	pgtest.Exec(t, a, objects)
	pgtest.Exec(t, b, objects+"SET search_path = ''")
	same := pgtest.Rows(t, a, identities)
	if len(same) != 8 {
		t.Errorf("got %q", same)
	}
	pgtest.Want(t, b, identities, same...)

	pgtest.Exec(t, a, "CREATE OR REPLACE FUNCTION f(mood, mood) RETURNS mood LANGUAGE sql AS 'SELECT $2'")
	changed := slices.DeleteFunc(pgtest.Rows(t, a, identities), func(id string) bool { return slices.Contains(same, id) })
	if len(changed) != 3 {
		t.Errorf("a new body must change the function, its operator and its aggregate; got %q", changed)
	}
}
