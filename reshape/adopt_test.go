package reshape_test

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
)

func TestAdoptTables(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	const table = "CREATE TABLE t (id serial PRIMARY KEY, v text);"
	pgtest.Exec(t, r.home, table+"INSERT INTO t VALUES (1), (2)")
	pgtest.Exec(t, r.on[1], table+"INSERT INTO t (v) VALUES ('a'), ('b'), ('c'); CREATE INDEX ON t (v)")
	pgtest.Exec(t, r.on[2], table+"INSERT INTO t VALUES (40, 'z')")
	pgtest.Exec(t, r.on[3], "CREATE TABLE t (id serial, v text)")
	r.refuse(mapTo("t", "t1"), "55000", "2 rows at home", `3 rows on target "t1"`)

	pgtest.Exec(t, r.home, "TRUNCATE t; ALTER TABLE t ADD UNIQUE (v)")
	r.refuse(mapTo("t", "t1"), "42P17", "Home has constraint", "UNIQUE (v)")
	pgtest.Exec(t, r.home, "ALTER TABLE t DROP CONSTRAINT t_v_key, ALTER v TYPE varchar")
	r.refuse(mapTo("t", "t1"), "42P17", "character varying")
	pgtest.Exec(t, r.home, "ALTER TABLE t ALTER v TYPE text")
	r.apply(mapTo("t", "t1"))
	pgtest.Want(t, r.on[1], "SELECT nextval('t_id_seq')", "4")

	r.apply(mapTo("t", "t2", "t3"))
	r.warned("on t1 and t2 differ")
	pgtest.Want(t, r.on[2], "TABLE t", "40|z")
	pgtest.Want(t, r.on[3], "SELECT count(*), to_regclass('t_pkey') FROM t", "3|t_pkey")
	pgtest.Want(t, r.home, "SELECT nextval('t_id_seq')", "41")
}

func TestAdoptPartitions(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	pgtest.Exec(t, r.on[1], "CREATE TABLE t (day date); INSERT INTO t VALUES ('2026-01-31'), ('2026-02-01')")
	pgtest.Exec(t, r.on[2], "CREATE TABLE t (day date); INSERT INTO t VALUES ('2026-02-28')")
	const distribute = `SET LOCAL DateStyle = 'SQL, DMY';
		CALL shunt.distribute_table('t', method => 'range', key => 'day', bounds => '{01/02/2026,01/03/2026}', targets => '{t1,t2,t3}')`
	r.refuse(distribute, "23514", `1 row misplaced on target "t1"`)
	pgtest.Exec(t, r.on[1], "DELETE FROM t WHERE day = '2026-02-01'")
	r.apply(distribute)
	pgtest.Want(t, r.home, "SELECT partition, target, bound FROM shunt.partitions ORDER BY 1", "0|t1|NULL", "1|t2|2026-02-01", "2|t3|2026-03-01")
	pgtest.Want(t, r.on[3], "SELECT count(*) FROM t", "0")
}

func TestAdoptSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "app")
	pgtest.Exec(t, r.on[1], `
		CREATE ROLE only_there; CREATE SCHEMA app; CREATE SCHEMA private;
		CREATE SEQUENCE app.loose; SELECT setval('app.loose', 7);
		CREATE TYPE app.state AS ENUM ('on', 'off');
		CREATE TABLE private.secrets (id int PRIMARY KEY);
		CREATE TABLE app.users (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, s app.state, secret int REFERENCES private.secrets);
		CREATE TABLE app.posts (author int REFERENCES app.users);
		CREATE TABLE app.log (at date) PARTITION BY RANGE (at); CREATE TABLE app.log_all PARTITION OF app.log DEFAULT;
		CREATE MATERIALIZED VIEW app.summary AS SELECT 1;
		CREATE VIEW app.active AS SELECT id FROM app.users WHERE s = 'on';
		CREATE VIEW app.hidden AS SELECT id, 'on'::app.state AS s FROM private.secrets;
		CREATE FUNCTION app.total(t text) RETURNS bigint LANGUAGE plpgsql AS 'DECLARE n bigint; BEGIN EXECUTE ''SELECT count(*) FROM '' || t INTO n; RETURN n; END';
		INSERT INTO app.users (s) VALUES ('on'); GRANT SELECT ON app.users TO only_there, PUBLIC; ALTER TABLE app.posts OWNER TO only_there`)
	for range 2 {
		r.apply("CALL shunt.add_mapping('app', '*', 't1')")
		r.warned("materialized view app.summary")
		pgtest.Want(t, r.home, "SELECT object_name, kind FROM shunt.placements ORDER BY 1",
			"active|view", "hidden|view", "log|table", "log_all|table", "loose|sequence", "posts|table", "total|function", "users|table", "users_id_seq|sequence")
	}
	pgtest.Want(t, r.home, "SELECT conname FROM pg_constraint WHERE contype = 'f' AND connamespace = 'app'::regnamespace", "posts_author_fkey")
	r.guarded("TABLE app.active", "app.users")
	r.guarded("TABLE app.hidden", "app.hidden", "on t1")
	pgtest.Want(t, r.on[1], "INSERT INTO app.users DEFAULT VALUES RETURNING id; SELECT has_table_privilege('only_there', 'app.users', 'SELECT')", "2", "t")
	if got := r.watcher.Snapshot().Functions[mapping.Name{Schema: "app", Object: "total"}]; got != mapping.SetOf(1) {
		t.Errorf("app.total is on %v", got)
	}

	r.apply("CALL shunt.remove_mapping('app', '*')")
	pgtest.Want(t, r.home, "SELECT object_name, state FROM shunt.placements ORDER BY 1", "log|kept", "log_all|kept", "posts|kept", "users|kept", "users_id_seq|kept")
	r.guarded("TABLE app.hidden")
	pgtest.Want(t, r.home, "SELECT nextval('app.loose')", "8")
}

func TestCallerMustOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	pgtest.Exec(t, r.home, `CREATE ROLE planner_pat; GRANT CREATE ON SCHEMA public TO planner_pat; CREATE TABLE theirs (id int)`)
	pgtest.Exec(t, r.on[1], "CREATE TABLE precious AS SELECT 1 AS id")
	const asPat = "SET LOCAL ROLE planner_pat;"
	pgtest.Fails(t, r.home, asPat+mapTo("theirs", "t1"), "42501")
	pgtest.Exec(t, r.home, "GRANT EXECUTE ON PROCEDURE shunt.add_mapping TO planner_pat")

	r.refuse(asPat+mapTo("theirs", "t1"), "42501", "must be owner")
	r.refuse(asPat+mapTo("*", "t1"), "42501", "must be owner")
	r.refuse(asPat+mapTo("precious", "t1"), "42501", "to adopt it")
	r.refuse(asPat+"CREATE TABLE precious (id int);"+mapTo("precious", "t1"), "42501", "to adopt it")
	r.apply(asPat + "CREATE TABLE mine (id serial); INSERT INTO mine DEFAULT VALUES;" + mapTo("mine", "t1"))
	pgtest.Want(t, r.on[1], asPat+"INSERT INTO mine DEFAULT VALUES RETURNING id", "2")
}

func TestTableOfAnotherHome(t *testing.T) {
	t.Parallel()
	first, second := newRig(t, 1), newRig(t, 0)
	first.apply("CREATE TABLE t AS SELECT 1 AS id;" + mapTo("t", "t1"))
	second.apply(second.addTarget(first.urls[1], first.urls[1]))
	second.refuse(mapTo("t", "t1"), "55006", "another home", first.routerID)
	pgtest.Exec(t, first.on[1], "CALL shunt.reject_mapping('public', '"+first.routerID+"')")
	second.apply(mapTo("t", "t1"))
	pgtest.Want(t, second.asRouter(1), "UPDATE t SET id = 2 RETURNING id", "2")
}
