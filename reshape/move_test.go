package reshape_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

func TestMoveTakesWhatTheTableNeeds(t *testing.T) {
	t.Parallel()
	const schema, table, column = `My "Odd". Schema`, `it's a.Table\`, `K"ey`
	r := newRig(t, 2, schema)
	s, name := quote.Ident(schema), quote.Ident(schema, table)
	pgtest.Exec(t, r.home, fmt.Sprintf(`
		CREATE ROLE "Mover's owner"; CREATE ROLE mover_readers; CREATE ROLE mover_ann LOGIN PASSWORD 'secret' IN ROLE mover_readers;
		CREATE SCHEMA %[1]s AUTHORIZATION "Mover's owner"; GRANT USAGE ON SCHEMA %[1]s TO mover_readers;
		CREATE EXTENSION citext;
		CREATE TYPE %[1]s.mood AS ENUM ('sad', 'it''s ok');
		CREATE TYPE pair AS (m %[1]s.mood, n int);
		CREATE TYPE span AS RANGE (subtype = float8);
		CREATE COLLATION %[1]s.digits (provider = icu, locale = 'en-u-kn');
		CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
		CREATE FUNCTION small(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN public.twice($1) < 9999; END';
		CREATE DOMAIN tiny AS int CHECK (small(VALUE));
		CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.note := ''fired''; RETURN NEW; END';
		CREATE TABLE %[2]s (
			gone int, %[3]s tiny PRIMARY KEY, pairs pair[], s span, email citext, note text COLLATE %[1]s.digits,
			f float8, i interval, at timestamptz DEFAULT '2026-01-02 03:04+05', double int GENERATED ALWAYS AS (twice(%[3]s)) STORED,
			id int GENERATED ALWAYS AS IDENTITY (START 50 INCREMENT 5)) WITH (fillfactor = 70);
		ALTER TABLE %[2]s DROP gone, OWNER TO "Mover's owner", REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY;
		INSERT INTO %[2]s (%[3]s, pairs, s, email, note, f, i)
		SELECT n, ARRAY[('it''s ok', n)::pair], span(0.1, n), 'A@b', E'tab\t line\n \\. é', n / 3.0::float8, '-1 day -2 hours' FROM generate_series(1, 200) n;
		ALTER TABLE %[2]s ADD CHECK (f < 1) NOT VALID;
		CREATE INDEX ON %[2]s (twice(id)) WHERE note IS NOT NULL;
		CREATE TRIGGER stamp BEFORE INSERT ON %[2]s FOR EACH ROW EXECUTE FUNCTION stamp();
		CREATE POLICY even ON %[2]s TO mover_readers USING (%[3]s %% 2 = 0);
		GRANT SELECT, UPDATE (note) ON %[2]s TO mover_readers`, s, name, quote.Ident(column)))
	want := slices.Sorted(slices.Values(pgtest.Rows(t, r.home, "TABLE "+name)))
	pgtest.Exec(t, r.on[1], "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")

	client := pgtest.Connect(t, r.homeURL)
	pgtest.Exec(t, client, `SET client_encoding = 'LATIN1'; SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5; SET IntervalStyle = sql_standard;
		SET TimeZone = 'Asia/Tokyo'; SET quote_all_identifiers = on; SET search_path = `+s)
	pgtest.Must(t, r.try(t.Context(), client, fmt.Sprintf("CALL shunt.distribute_table(%s, key => %s, targets => '{t1,t2}')",
		quote.Literal(quote.Ident(table)), quote.Literal(column))))
	pgtest.Want(t, client, "SHOW DateStyle; SHOW client_encoding; SHOW row_security", "SQL, DMY", "LATIN1", "on")

	if got := r.gathered("TABLE " + name); !slices.Equal(got, want) {
		t.Errorf("got %d rows like %q, want %d like %q", len(got), got[0], len(want), want[0])
	}
	for _, sql := range []string{
		"SELECT definition FROM shunt.parts(" + quote.Literal(name) + ") ORDER BY 1",
		"SELECT relowner::regrole, reloptions FROM pg_class WHERE oid = " + quote.Literal(name) + "::regclass",
		"SELECT rolpassword, rolcanlogin, pg_has_role(oid, 'mover_readers', 'USAGE') FROM pg_authid WHERE rolname = 'mover_ann'",
		"SELECT identity FROM shunt.objects NATURAL JOIN shunt.user_objects WHERE NOT of_extension ORDER BY 1", // whose version is the server's
		"SELECT start_value, increment_by FROM pg_sequences WHERE schemaname <> 'shunt'",
	} {
		pgtest.Want(t, r.on[1], sql, pgtest.Rows(t, r.home, sql)...)
	}
	if got := r.gathered("BEGIN; SET LOCAL ROLE mover_ann; TABLE " + name + "; END"); len(got) != 100 {
		t.Errorf("the policy shows %d rows", len(got))
	}
	pgtest.Want(t, r.on[1], "SELECT reltuples > 0 FROM pg_class WHERE oid = "+quote.Literal(name)+"::regclass", "t")
}

func TestEveryKeyTypeIsPlacedAsInSQL(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	for i, key := range []string{
		"(n - 50)::int2", "n * -1234567::int8", "repeat('é', n - 1)", "md5(n::text)::varchar(40)", "md5(n::text)::uuid",
		"'1999-12-01'::date + n", "to_timestamp(n * 1e7)::timestamp", "to_timestamp(n * 1e7)", "(n / 8.0)::numeric(9, 4)",
	} {
		table := fmt.Sprint("k", i)
		pgtest.Exec(t, r.home, fmt.Sprintf("CREATE TABLE %s AS SELECT CASE WHEN n < 100 THEN %s END AS k FROM generate_series(1, 100) n", table, key))
		pgtest.Exec(t, r.home, fmt.Sprintf("CREATE TABLE native%[1]s (LIKE %[1]s) PARTITION BY HASH (k); CREATE TABLE copy%[1]s AS TABLE %[1]s", table))
		r.apply(fmt.Sprintf("CALL shunt.distribute_table('%s', key => 'k', targets => '{t1,t2}', partitions => 6)", table))
		for remainder, conn := range r.on[1:] {
			pgtest.Want(t, conn, "SELECT k FROM "+table+" ORDER BY 1", pgtest.Rows(t, r.home,
				fmt.Sprintf("SELECT k FROM copy%[1]s WHERE satisfies_hash_partition('native%[1]s'::regclass, 2, %[2]d, k) ORDER BY 1", table, remainder))...)
		}
		pgtest.Want(t, r.home, fmt.Sprintf(`SELECT count(*) FROM copy%[1]s
			WHERE satisfies_hash_partition('native%[1]s'::regclass, 6, shunt.partition_of('%[1]s', k), k)`, table), "100")
	}
}

func TestTableCreatedInTheSameTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.apply(`CREATE ROLE newcomer; CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (a int REFERENCES a DEFERRABLE INITIALLY DEFERRED);
		CREATE TABLE nothing (); INSERT INTO nothing DEFAULT VALUES; GRANT SELECT ON a TO newcomer; SET CONSTRAINTS ALL IMMEDIATE;` +
		mapTo("*", "t1") + "SET CONSTRAINTS b_a_fkey DEFERRED; INSERT INTO b VALUES (1); INSERT INTO a DEFAULT VALUES")
	pgtest.Want(t, r.on[1], "SELECT *, has_table_privilege('newcomer', 'a', 'SELECT') FROM a, b, nothing", "1|1|t")

	r.apply("CREATE TABLE stays (); SAVEPOINT s;" + mapTo("stays", "t1") + "ROLLBACK TO s")
	pgtest.Want(t, r.home, "SELECT count(*) FROM stays", "0")
	r.apply(mapTo("*", "t1"))
	r.places("stays", "t1 current")
}

func TestGuards(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	pgtest.Exec(t, r.home, `CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE VIEW v AS TABLE t; CREATE TABLE other (id int);
		CREATE FUNCTION n() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM t); END';
		SET plan_cache_mode = force_generic_plan; PREPARE p(int) AS SELECT * FROM t WHERE id = $1; EXECUTE p(1); SELECT n()`)
	pgtest.Must(t, r.try(t.Context(), pgtest.Connect(t, r.homeURL), mapTo("t", "t1")))

	statements := []string{
		"EXECUTE p(1)", "SELECT n()", "TABLE v", "SELECT FROM ONLY t", "INSERT INTO t VALUES (2)", "UPDATE t SET id = 2", "DELETE FROM t",
		"TRUNCATE t", "MERGE INTO other USING t ON true WHEN MATCHED THEN DELETE", "SET session_replication_role = replica; INSERT INTO t VALUES (2)",
	}
	for _, maintenance := range []string{"ANALYZE", "VACUUM ANALYZE t", "VACUUM FULL t", "REINDEX SCHEMA public", "CLUSTER t USING t_pkey"} {
		pgtest.Exec(t, r.home, maintenance)
	}
	pgtest.Exec(t, r.home, "BEGIN; SET LOCAL "+mapping.GuardSetting+" = on; INSERT INTO t SELECT 1 WHERE false; END")
	for _, sql := range statements {
		r.guarded(sql, "public.t", "on t1", "through the router")
	}
	if _, err := r.home.Prepare(t.Context(), "", "SELECT * FROM t", nil); err != nil {
		t.Errorf("describe: %v", err)
	}

	stale := r.asRouter(1)
	r.apply("CALL shunt.disable_routing()")
	r.fenced(stale, "DELETE FROM t")
	r.guarded("TABLE t", "on t1", "enable_routing")
	r.apply("CALL shunt.remove_mapping('public', 't')")
	r.guarded("TABLE t", "on t1", "add_mapping")
	if s := r.watcher.Snapshot(); s.Enabled || s.Relations[public("t")] == nil || !s.Relations[public("t")].Targets().Empty() {
		t.Errorf("snapshot: %+v", s)
	}
}

// asRouter returns a connection to a target that states the current layout's version.
func (r *rig) asRouter(target int) *pgconn.PgConn {
	conn := pgtest.Connect(r, r.urls[target])
	pgtest.Exec(r, conn, fmt.Sprintf("SET %s = %d", mapping.VersionSetting, r.watcher.Snapshot().Version))
	return conn
}

func TestCopiesComeAndGo(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	pgtest.Exec(t, r.home, `CREATE TABLE parent (id serial PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent);
		INSERT INTO parent SELECT FROM generate_series(1, 3); INSERT INTO child VALUES (1)`)
	r.apply(mapTo("parent", "t1") + mapTo("child", "t1"))
	stale := r.asRouter(1)
	pgtest.Want(t, stale, "INSERT INTO parent DEFAULT VALUES RETURNING id", "4")

	r.apply(mapTo("parent", "t2") + mapTo("child", "t2"))
	pgtest.Want(t, r.on[2], "SELECT count(*) FROM parent", "4")
	pgtest.Want(t, r.home, "SELECT nextval('parent_id_seq')", "5")
	pgtest.Fails(t, r.on[1], "SELECT nextval('parent_id_seq')", "2200H")
	for _, sql := range []string{"INSERT INTO parent VALUES (9)", "UPDATE parent SET id = id", "DELETE FROM child", "TRUNCATE child"} {
		r.fenced(stale, sql)
	}
	pgtest.Want(t, stale, "SELECT count(*) FROM parent", "4")
	pgtest.Exec(t, r.asRouter(1), "UPDATE parent SET id = id")

	stale = r.asRouter(2)
	pgtest.Exec(t, stale, "PREPARE p AS TABLE child; EXECUTE p")
	r.apply("CALL shunt.remove_mapping('public', 'child', 't2')")
	r.places("child", "t1 current", "t2 stale")
	r.fenced(stale, "EXECUTE p")
	pgtest.Want(t, r.on[2], "ANALYZE child; TABLE child", "1")
	pgtest.Exec(t, r.on[1], "UPDATE child SET id = 2; DELETE FROM parent WHERE id = 1")
	pgtest.Exec(t, r.on[2], "DELETE FROM parent WHERE id = 1") // the stale child must not object

	r.apply(mapTo("child", "t2"))
	pgtest.Want(t, r.asRouter(2), "TABLE child", "2")
	pgtest.Fails(t, r.on[2], "DELETE FROM parent", "23503")

	// Both leave for a third target at once.
	r.apply("CALL shunt.remove_mapping('public', 'child'); CALL shunt.remove_mapping('public', 'parent');" + mapTo("parent", "t3") + mapTo("child", "t3"))
	r.places("parent", "t1 stale", "t2 stale", "t3 current")
	pgtest.Want(t, r.on[3], "INSERT INTO parent DEFAULT VALUES RETURNING id; SELECT count(*) FROM parent", "6", "4")
	r.apply("CALL shunt.remove_mapping('public', 'child'); CALL shunt.remove_mapping('public', 'parent');" + mapTo("parent", "t1") + mapTo("child", "t1"))
	pgtest.Want(t, r.on[1], "INSERT INTO parent DEFAULT VALUES RETURNING id; SELECT count(*) FROM parent", "7", "5")
	pgtest.Fails(t, r.on[3], "SELECT nextval('parent_id_seq')", "2200H")
}

func TestLastMappingKeepsTheRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	pgtest.Exec(t, r.home, "CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES")
	r.apply(mapTo("t", "t1", "t2"))
	r.refuse("CALL shunt.remove_target('t1')", "2BP01", "public.t", "remove_mapping")
	r.apply("CALL shunt.remove_mapping('public', 't', 't2')")
	r.apply("CALL shunt.remove_mapping('public', 't'); CALL shunt.remove_target('t1')")
	r.places("t", "t1 kept", "t2 stale")
	pgtest.Exec(t, r.on[1], "INSERT INTO t DEFAULT VALUES")
	r.refuse(mapTo("t", "t2"), "55000", "has rows on t1")

	r.apply(fmt.Sprintf("CALL shunt.add_target('again', '%s');", r.urls[1]) + mapTo("t", "again", "t2"))
	r.places("t", "again current", "t2 current")
	pgtest.Want(t, r.on[2], "TABLE t", "1", "2")
	pgtest.Want(t, r.home, "SELECT nextval('t_id_seq')", "3")

	// Dropping an unmapped twin frees the name, and leaves the rows to the targets.
	r.apply("CALL shunt.remove_mapping('public', 't')")
	pgtest.Exec(t, r.home, "DROP TABLE t; CREATE TABLE t (id serial); INSERT INTO t VALUES (7)")
	s, err := r.watcher.Refresh(t.Context())
	if pgtest.Must(t, err); s.Relations[public("t")] != nil {
		t.Error("the new table is taken for the old one")
	}
	r.refuse(mapTo("t", "t2"), "55000", "1 row at home and 2 rows")
}

func TestUnmappedDistribution(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	const distribute = "CALL shunt.distribute_table('t', key => 'id', targets => '{%s}');"
	pgtest.Exec(t, r.home, "CREATE TABLE t AS SELECT generate_series(1, 90) id")
	r.apply(fmt.Sprintf(distribute, "t1,t2,t3"))
	r.refuse(fmt.Sprintf(distribute, "t1,t2"), "0A000", "already distributed")
	r.refuse(mapTo("t", "t1"), "0A000", "is distributed")
	r.refuse("CALL shunt.remove_mapping('public', 't');"+fmt.Sprintf(distribute, "t3,t2,t1"), "23514", "misplaced")

	r.apply("CALL shunt.remove_mapping('public', 't')")
	r.refuse(mapTo("t", "t1"), "0A000", "rearranged")
	r.refuse(fmt.Sprintf(distribute, "t1,t2"), "55000", "has rows on t3")
	r.apply(fmt.Sprintf(distribute, "t1,t2,t3"))
	if got := r.gathered("TABLE t"); len(got) != 90 {
		t.Errorf("got %d rows", len(got))
	}
}

func TestRepeatedCallRepairsATwin(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	pgtest.Exec(t, r.home, "CREATE TABLE t (id int); INSERT INTO t VALUES (1); GRANT SELECT ON t TO PUBLIC")
	r.apply(mapTo("t", "t1"))
	repaired := func() {
		t.Helper()
		r.apply(mapTo("t", "t1"))
		pgtest.Want(t, r.home, "SELECT shunt.signature('t')", r.watcher.Snapshot().Relations[public("t")].Signature)
		r.guarded("TABLE t")
	}

	pgtest.Exec(t, r.home, "ALTER TABLE t ADD x text; REVOKE SELECT ON t FROM PUBLIC; CREATE INDEX i ON t (id)")
	r.refuse(mapTo("t", "t1"), "42P17", `column "x"`)
	pgtest.Exec(t, r.on[1], "ALTER TABLE t ADD x text")
	repaired()
	pgtest.Want(t, r.on[1], "SELECT has_table_privilege('public', 't', 'SELECT'), to_regclass('i'), * FROM t", "f|i|1|NULL")

	pgtest.Exec(t, r.home, "DROP TABLE t")
	repaired()
	pgtest.Exec(t, r.home, "DROP TRIGGER shunt_twin ON t")
	repaired()
}
