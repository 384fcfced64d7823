package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestTwinsNeverPassForTheData(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id integer PRIMARY KEY, m mood); INSERT INTO t VALUES (1);
		CREATE FUNCTION how_many() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM t';
		CALL shunt.add_mapping('public', 't', 't1')`)
	for _, sql := range []string{
		"SELECT how_many()", "DO $$BEGIN DELETE FROM t; END$$", "DO $$BEGIN TRUNCATE t; END$$", "CREATE PUBLICATION p FOR TABLE t",
		"DO $$BEGIN DROP TYPE mood CASCADE; END$$",
	} {
		pgtest.Refused(t, conn, sql, pgerrcode.FeatureNotSupported)
	}
	pgtest.Exec(t, conn, "UPDATE t SET m = 'ok'; DO $$BEGIN ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'; END$$")
	pgtest.Want(t, conn, "SELECT id, m FROM t", "1|fine")

	pgtest.Exec(t, conn, "CALL shunt.add_mapping('public', 'how_many', 't1')")
	pgtest.Want(t, conn, "SELECT how_many()", "1")

	pgtest.Exec(t, conn, "CALL shunt.disable_routing()")
	pgtest.Refused(t, conn, "SELECT * FROM t", pgerrcode.FeatureNotSupported, "t1", "enable_routing")
	pgtest.Refused(t, conn, "COPY t TO STDOUT", pgerrcode.FeatureNotSupported)
	pgtest.Exec(t, conn, "CALL shunt.enable_routing()")

	pgtest.Exec(t, pgtest.Connect(t, r.Home.URL), "ALTER TABLE t ADD c integer")
	pgtest.Eventually(t, "the router notices", func() bool { return pgtest.Try(t, conn, "SELECT id FROM t") != nil })
	pgtest.Refused(t, conn, "SELECT id FROM t", pgerrcode.ObjectNotInPrerequisiteState, "public.t")
	pgtest.Refused(t, conn, "ALTER TABLE t ADD d integer", pgerrcode.InvalidObjectDefinition, "public.t")
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[0].URL), "ALTER TABLE t ADD c integer")
	pgtest.Exec(t, conn, "CALL shunt.add_mapping('public', 't', 't1')")
	pgtest.Want(t, conn, "SELECT id, c FROM t", "1|NULL")
}

func TestCodeCannotAlterATwin(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 1)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE ROLE twin_owner; GRANT CREATE ON SCHEMA public TO twin_owner;
		CREATE TABLE placed (id integer PRIMARY KEY, n integer); CREATE TABLE local (id integer); INSERT INTO placed VALUES (1);
		ALTER TABLE placed OWNER TO twin_owner; ALTER TABLE local OWNER TO twin_owner;
		CREATE FUNCTION widen(name text) RETURNS void LANGUAGE plpgsql AS $$BEGIN EXECUTE format('ALTER TABLE %I ADD c integer', name); END$$;
		CREATE PROCEDURE widen_placed() LANGUAGE plpgsql AS $$BEGIN PERFORM widen('placed'); END$$`)
	pgtest.Exec(t, conn, "CALL shunt.add_mapping('public', 'placed', 't1')")
	pgtest.Exec(t, conn, "SET ROLE twin_owner")
	for _, sql := range []string{
		"SELECT widen('placed')", "CALL widen_placed()", "DO $$BEGIN PERFORM widen('placed'); END$$",
		"DO $$BEGIN ALTER TABLE local ADD d integer; ALTER TABLE placed DROP n; END$$",
		"DO $$BEGIN ALTER TABLE placed RENAME TO other; END$$",
		"DO $$BEGIN CREATE POLICY few ON placed USING (id < 9); END$$",
	} {
		pgtest.Refused(t, conn, sql, pgerrcode.FeatureNotSupported, "cannot alter public.")
		pgtest.Want(t, conn, "TABLE placed", "1|NULL")
	}

	// What leaves the twins as they are goes on, also after DDL that the targets have followed.
	pgtest.Exec(t, conn, `BEGIN; ALTER TABLE placed ADD c integer; SELECT widen('local');
		DO $$BEGIN ALTER TABLE placed ADD IF NOT EXISTS c integer; END$$; COMMIT`)
	pgtest.Want(t, conn, "SELECT placed.c, local.* FROM placed LEFT JOIN local ON false", "NULL|NULL|NULL")
}

func TestCodeCannotSwallowTheGuard(t *testing.T) {
	t.Parallel()
	conn := spread(t, server.Config{}).Connect(t)
	pgtest.Exec(t, conn, `CREATE FUNCTION lenient() RETURNS bigint LANGUAGE plpgsql
		AS 'BEGIN RETURN (SELECT count(*) FROM d); EXCEPTION WHEN OTHERS THEN RETURN -1; END'`)
	for _, before := range []string{"SELECT", "RESET ALL", "DISCARD ALL"} {
		pgtest.Exec(t, conn, before)
		pgtest.Refused(t, conn, "SELECT lenient()", pgerrcode.FeatureNotSupported, "not at home")
	}
}
