package e2e

import (
	"errors"
	"net/url"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestATransactionCommitsEverywhereOrNowhere(t *testing.T) {
	t.Parallel()
	conn := routertest.New(t, 2).Connect(t)
	pgtest.Exec(t, conn, threeTables)
	pgtest.Exec(t, conn, "UPDATE a SET n = 1; UPDATE b SET n = 1")
	pgtest.Exec(t, conn, "BEGIN; UPDATE h SET n = 2; UPDATE a SET n = 2; UPDATE b SET n = 2; NOTIFY done; COMMIT")
	pgtest.Want(t, conn, sums, "2|2|2")
	for _, table := range []string{"h", "a", "b"} {
		pgtest.Fails(t, conn, "UPDATE h SET n = 3; UPDATE a SET n = 3; UPDATE b SET n = 3; INSERT INTO "+table+" VALUES (9, 3)", pgerrcode.UniqueViolation)
		pgtest.Want(t, conn, sums, "2|2|2")
	}
	pgtest.Want(t, conn, "BEGIN; UPDATE b SET n = 4; INSERT INTO a (n) VALUES (4); COMMIT; SELECT lastval()", "2")
}

func TestATargetThatCannotPrepareIsRefused(t *testing.T) {
	t.Parallel()
	plain := pgtest.Start(t, fixtures.Options{})
	c := routertest.ClusterOn(t, pgtest.Shared(t, 0), pgtest.Shared(t, 1), plain)
	conn := routertest.Ready(t, c, server.Config{}).Connect(t)
	pgtest.Exec(t, conn, threeTables)
	pgtest.Refused(t, conn, "UPDATE a SET n = 1; UPDATE b SET n = 1", pgerrcode.ObjectNotInPrerequisiteState, "t2", "max_prepared_transactions")
	pgtest.Want(t, conn, "UPDATE b SET n = 2; "+sums, "0|0|2")
	pgtest.Want(t, pgtest.Connect(t, c.Targets[0].URL), countPrepared, "0")
}

func TestCommitsNeedNoSuperuser(t *testing.T) {
	t.Parallel()
	home, targets := pgtest.Shared(t, 0), pgtest.Shared(t, 1)
	const roles = "CREATE ROLE keeper LOGIN CREATEROLE; CREATE ROLE teller LOGIN; CREATE ROLE clerk LOGIN; GRANT clerk TO teller"
	pgtest.Must(t, errors.Join(fixtures.Exec(t.Context(), home.URL("postgres"), roles), fixtures.Exec(t.Context(), targets.URL("postgres"), roles)))
	urls := []string{pgtest.Database(t, home), pgtest.Database(t, targets), pgtest.Database(t, targets)}
	for i, superuser := range urls {
		pgtest.Must(t, fixtures.Exec(t.Context(), superuser, "DO $$BEGIN EXECUTE format('ALTER DATABASE %I OWNER TO keeper', current_database()); END$$"))
		urls[i] = pgtest.As(t, superuser, url.User("keeper"))
	}
	c, err := cluster.New(t.Context(), urls[0], urls[1:]...)
	pgtest.Must(t, err)
	r := routertest.Ready(t, c, server.Config{})
	pgtest.Exec(t, r.Connect(t), threeTables+"; GRANT ALL ON h, a, b TO clerk")

	teller := pgtest.Connect(t, pgtest.As(t, r.URL, url.User("teller")))
	pgtest.Refused(t, teller, "UPDATE a SET n = 1; UPDATE b SET n = 1", pgerrcode.InsufficientPrivilege, "t1", "GRANT teller TO keeper")
	pgtest.Must(t, fixtures.Exec(t.Context(), targets.URL("postgres"), "GRANT teller TO keeper"))
	pgtest.Exec(t, teller, "UPDATE h SET n = 1; UPDATE a SET n = 1; UPDATE b SET n = 1")
	pgtest.Want(t, teller, sums, "1|1|1")
	// The role that prepares is gone by the second phase, which the router's login must then do.
	pgtest.Exec(t, teller, "BEGIN; SET LOCAL ROLE clerk; UPDATE a SET n = 2; UPDATE b SET n = 2; COMMIT")
	pgtest.Want(t, teller, "SELECT n FROM a; SELECT n FROM b", "2", "2")
}

func TestSetConstraintsByName(t *testing.T) {
	t.Parallel()
	conn := routertest.New(t, 2).Connect(t)
	pgtest.Exec(t, conn, threeTables)
	pgtest.Exec(t, conn, "BEGIN; TABLE b; SET CONSTRAINTS a_n, public.h_n IMMEDIATE; INSERT INTO b VALUES (2, 0); SAVEPOINT s")
	for _, sql := range []string{"INSERT INTO a VALUES (2, 0)", "INSERT INTO h VALUES (2, 0)", "SET CONSTRAINTS b_n IMMEDIATE"} {
		pgtest.Fails(t, conn, sql, pgerrcode.UniqueViolation)
		pgtest.Exec(t, conn, "ROLLBACK TO s")
	}
	pgtest.Exec(t, conn, "SET CONSTRAINTS a_n DEFERRED; INSERT INTO a VALUES (2, 0)")
	pgtest.Fails(t, conn, "SET CONSTRAINTS nowhere DEFERRED", pgerrcode.UndefinedObject)
}
