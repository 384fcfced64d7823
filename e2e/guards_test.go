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

	pgtest.Exec(t, conn, "DO $$BEGIN ALTER TABLE t ADD c integer; END$$")
	pgtest.Refused(t, conn, "SELECT id FROM t", pgerrcode.ObjectNotInPrerequisiteState, "public.t")
	pgtest.Refused(t, conn, "ALTER TABLE t ADD d integer", pgerrcode.InvalidObjectDefinition, "public.t")
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[0].URL), "ALTER TABLE t ADD c integer")
	pgtest.Exec(t, conn, "CALL shunt.add_mapping('public', 't', 't1')")
	pgtest.Want(t, conn, "SELECT id, c FROM t", "1|NULL")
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
