package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// restoreFormat1 loads pg_dump's output for a database that the release of format 1 had set up. The files never change.
func restoreFormat1(t *testing.T, name string, on *fixtures.Server) cluster.Database {
	t.Helper()
	file, err := testdata.Open("testdata/format1/" + name + ".sql.gz")
	pgtest.Must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	pgtest.Must(t, err)
	dump, err := io.ReadAll(unzipped)
	pgtest.Must(t, err)
	db := cluster.Database{Name: name, URL: pgtest.Database(t, on)}
	pgtest.Must(t, fixtures.Exec(t.Context(), db.URL, "SET "+mapping.GuardSetting+" = on;"+string(dump)))
	return db
}

// format1 returns an installation whose router died in two transfers: one decided, and one not.
func format1(t *testing.T) (*cluster.Cluster, *pgconn.PgConn) {
	t.Helper()
	c := &cluster.Cluster{Home: restoreFormat1(t, "home", pgtest.Shared(t, 0))}
	home := pgtest.Connect(t, c.Home.URL)
	routerID := pgtest.Rows(t, home, "SELECT shunt.router_id()")[0]
	for i, amount := range []int{-7, 7} {
		target := restoreFormat1(t, fmt.Sprintf("t%d", i+1), pgtest.Shared(t, 1))
		c.Targets = append(c.Targets, target)
		pgtest.Exec(t, home, fmt.Sprintf("UPDATE shunt.target SET conninfo = %s WHERE name = '%s'", quote.Literal(target.URL), target.Name))
		conn := pgtest.Connect(t, target.URL)
		for serial, pick := range []string{"min", "max"} {
			pgtest.Exec(t, conn, fmt.Sprintf(`BEGIN; UPDATE accounts SET balance = balance + %d WHERE id = (SELECT %s(id) FROM accounts);
				SELECT shunt.join_commit(NULL); PREPARE TRANSACTION 'pgshunt %s 42.%d %d'`, amount*(serial+1), pick, routerID, serial, conn.PID()))
		}
	}
	pgtest.Exec(t, home, "INSERT INTO shunt.decision VALUES ('42.0', '{1,2}')")
	return c, home
}

func TestUpgradeFromFormat1(t *testing.T) {
	t.Parallel()
	c, home := format1(t)
	const layout = `TABLE shunt.targets ORDER BY 1; TABLE shunt.mappings ORDER BY 2, 3; SELECT shunt.router_id();
		SELECT object_name, method, key, partition, target, modulus, remainder, bound FROM shunt.partitions ORDER BY 1, 4;
		TABLE shunt.placements ORDER BY 2, 4`
	before := pgtest.Rows(t, home, layout)
	pgtest.Exec(t, home, "CREATE ROLE upgraded_placer; GRANT EXECUTE ON PROCEDURE shunt.add_mapping, shunt.distribute_table TO upgraded_placer")

	_, err := server.New(t.Context(), server.Config{Home: c.Home.URL})
	if err == nil || !strings.Contains(sqlerr.From(err).Hint, "pgshunt install") {
		t.Fatalf("a router on a home of format 1 gave %v", err)
	}
	pgtest.Must(t, installer.Install(t.Context(), home))
	pgtest.Must(t, installer.Install(t.Context(), pgtest.Connect(t, c.Targets[0].URL)))
	conn := routertest.Serve(t, c, server.Config{}).Connect(t)
	pgtest.Refused(t, conn, "TABLE notes", pgerrcode.ObjectNotInPrerequisiteState, "t2 has format 1", "pgshunt install")
	pgtest.Must(t, installer.Install(t.Context(), pgtest.Connect(t, c.Targets[1].URL)))

	pgtest.Eventually(t, "the decision is carried out", func() bool {
		return pgtest.Rows(t, home, "SELECT count(*) FROM shunt.decision")[0] == "0" && pgtest.Try(t, conn, "TABLE notes") == nil
	})
	pgtest.Want(t, home, layout, before...)
	pgtest.Want(t, home, `SELECT proname FROM pg_proc WHERE pronamespace = 'shunt'::regnamespace AND prokind = 'p'
		AND has_function_privilege('upgraded_placer', oid, 'EXECUTE') AND NOT has_function_privilege('public', oid, 'EXECUTE') ORDER BY 1`, "add_mapping", "distribute_table")
	pgtest.Exec(t, conn, "UPDATE accounts SET currency = 'USD'") // waits for the undecided transfer to be rolled back
	pgtest.Want(t, conn, "SELECT balance, count(*) FROM accounts JOIN currencies ON code = currency GROUP BY 1 ORDER BY 1", "93|1", "100|18", "107|1")
	pgtest.Want(t, conn, "SELECT value FROM readings WHERE day > '2026-02-01'", "2")
	pgtest.Want(t, conn, "INSERT INTO notes (body) VALUES ('three') RETURNING id", "3")
	pgtest.Exec(t, conn, "ALTER TABLE accounts ADD note text")
	pgtest.Exec(t, conn, "CALL shunt.add_mapping('public', 'notes', 't1')")
	pgtest.Want(t, pgtest.Connect(t, c.Targets[0].URL), "SELECT count(*) FROM notes", "3")
	pgtest.Want(t, conn, "CALL shunt.move_partition('accounts', 0, 't2')")
	pgtest.Want(t, conn, "SELECT count(*) FROM accounts", "20")
}

func TestARouterRefusesANewerFormat(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 1)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, "CREATE TABLE t (); CALL shunt.add_mapping('public', 't', 't1')")
	for _, db := range r.Databases() {
		pgtest.Must(t, fixtures.Exec(t.Context(), db.URL, "UPDATE shunt.installation SET format = format + 1"))
	}
	pgtest.Eventually(t, "the target is refused", func() bool { return pgtest.Try(t, conn, "TABLE t") != nil })
	pgtest.Refused(t, conn, "TABLE t", pgerrcode.ObjectNotInPrerequisiteState, "Upgrade pgshunt")
	if _, err := server.New(t.Context(), server.Config{Home: r.Home.URL}); err == nil || sqlerr.From(err).Hint != "Upgrade pgshunt." {
		t.Errorf("a router on a newer home gave %v", err)
	}
}
