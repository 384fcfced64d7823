package reshape_test

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestSchemaRuleTakesTheCodeThatCanRunThere(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, "app")
	pgtest.Exec(t, r.home, `
		CREATE SCHEMA app; CREATE TABLE app.t (id int); CREATE TABLE app.log (n bigint); CREATE TABLE outside (id int); INSERT INTO app.t VALUES (1);
		CREATE SEQUENCE app.tickets; SELECT nextval('app.tickets');
		CREATE FUNCTION app.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO app.log VALUES (nextval('app.tickets')); RETURN NULL; END $$;
		CREATE TRIGGER note AFTER INSERT OR TRUNCATE ON app.t EXECUTE FUNCTION app.note();
		CREATE VIEW app.near AS TABLE app.t;
		CREATE VIEW app.far AS SELECT * FROM app.t JOIN outside USING (id);
		CREATE VIEW app.farther AS TABLE app.far;
		CREATE FUNCTION app.count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM app.near';
		CREATE FUNCTION app.pure() RETURNS int LANGUAGE sql AS 'SELECT 1'`)
	const placed = "SELECT object_name FROM shunt.placements WHERE state = 'current' AND target = 't1' ORDER BY 1"
	r.apply("CALL shunt.add_mapping('app', '*', 't1')")
	pgtest.Want(t, r.home, placed, "count", "log", "near", "t", "tickets")
	pgtest.Want(t, r.on[1], "INSERT INTO app.near VALUES (2); SELECT app.count(), n FROM app.log", "2|2")
	pgtest.Fails(t, r.home, "SELECT nextval('app.tickets')", "2200H")

	pgtest.Exec(t, r.home, "CREATE OR REPLACE FUNCTION app.count() RETURNS bigint LANGUAGE sql AS 'SELECT -count(*) FROM app.near'")
	r.apply("CALL shunt.add_mapping('app', '*', 't1')")
	pgtest.Want(t, r.on[1], "SELECT app.count()", "-2")

	// A table's own rule beats its schema's, and the view and function over it go back home.
	r.apply("CALL shunt.add_mapping('app', 't', 't2'); CALL shunt.add_mapping('app', 'log', 't2')")
	pgtest.Want(t, r.home, placed)
	pgtest.Want(t, r.on[2], "INSERT INTO app.t VALUES (3); TABLE app.log", "2", "3")
}

func TestPortableFunctionsFollowTheRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	const portable = " LANGUAGE sql IMMUTABLE PARALLEL SAFE AS "
	pgtest.Exec(t, r.home, "CREATE TABLE t (); CREATE SCHEMA closed; CREATE DOMAIN closed.d AS int;"+
		"CREATE FUNCTION taken() RETURNS int"+portable+"'SELECT 1';"+
		"CREATE FUNCTION reads() RETURNS bigint"+portable+"'SELECT count(*) FROM t';"+
		"CREATE FUNCTION needs_closed() RETURNS closed.d"+portable+"'SELECT 1';"+
		"CREATE FUNCTION free() RETURNS int"+portable+"'SELECT 1'")
	pgtest.Exec(t, r.on[1], "CREATE FUNCTION taken() RETURNS int"+portable+"'SELECT 2'")
	r.apply(mapTo("t", "t1"))
	pgtest.Want(t, r.on[1], "SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY 1", "free|SELECT 1", "taken|SELECT 2")
}
