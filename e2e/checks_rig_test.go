package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/check"
	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// This file has the checks that tests of several subjects make.

// routing returns the report of EXPLAIN with the given options besides ROUTING.
func routing(t testing.TB, conn *pgconn.PgConn, options, sql string) explain.Report {
	t.Helper()
	var report explain.Report
	pgtest.Must(t, json.Unmarshal([]byte(pgtest.Rows(t, conn, "EXPLAIN (ROUTING, FORMAT JSON"+options+") "+sql)[0]), &report))
	return report
}

// addUp returns the sum of the first column of all the rows that some statements give.
func addUp(t testing.TB, conn *pgconn.PgConn, sql string) (total int, err error) {
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	for _, result := range results {
		for _, row := range result.Rows {
			if row[0] == nil {
				continue
			}
			value, parseErr := strconv.Atoi(string(row[0]))
			if parseErr != nil {
				t.Errorf("%s\n%v", sql, parseErr)
			}
			total += value
		}
	}
	return total, err
}

// awaitWaiter returns once any process in any of the databases has a wait event, or a type of wait event.
func awaitWaiter(t *testing.T, event string, databases ...*pgconn.PgConn) {
	t.Helper()
	sql := "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND '" + event + "' IN (wait_event, wait_event_type)"
	pgtest.Eventually(t, "a process waits for "+event, func() bool {
		return slices.ContainsFunc(databases, func(conn *pgconn.PgConn) bool { return pgtest.Rows(t, conn, sql) != nil })
	})
}

const countPrepared = "SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database()"

func nothingPrepared(t *testing.T, databases []*pgconn.PgConn) func() bool {
	return func() bool {
		for _, conn := range databases {
			if pgtest.Rows(t, conn, countPrepared)[0] != "0" {
				return false
			}
		}
		return true
	}
}

// inDoubt reports whether a transaction that ended with err may or may not have committed.
func inDoubt(err error) bool {
	code := pgtest.Code(err)
	return err != nil && (code == "" || code == pgerrcode.TransactionResolutionUnknown)
}

// requireOneDeadlock requires one of two statements to succeed, and the other to end in a deadlock.
func requireOneDeadlock(t *testing.T, a, b <-chan error) {
	t.Helper()
	first, second := <-a, <-b
	if (first == nil) == (second == nil) || pgtest.Code(cmp.Or(first, second)) != pgerrcode.DeadlockDetected {
		t.Errorf("got %v and %v, want one deadlock", first, second)
	}
}

func awaitService(t *testing.T, conn *pgconn.PgConn, sql string) {
	t.Helper()
	pgtest.Within(t, 5*time.Second, "service resumes", func() bool { return pgtest.Try(t, conn, sql) == nil })
}

// requireAgreement requires each placed table to have home's definition on its targets, and its copies the same rows.
func requireAgreement(t *testing.T, r *routertest.Router) {
	t.Helper()
	home, digests := pgtest.Connect(t, r.Home.URL), map[string]string{}
	for _, target := range r.Targets {
		conn := pgtest.Connect(t, target.URL)
		tables := pgtest.Rows(t, home, fmt.Sprintf(
			"SELECT format('%%I.%%I', object_owner, object_name) FROM shunt.placements WHERE (kind, target) = ('table', '%s')", target.Name))
		pgtest.SameRows(t, pgtest.Rows(t, conn, "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE shunt.is_user_schema(schemaname)"), tables)
		for _, table := range tables {
			parts := fmt.Sprintf("SELECT definition FROM shunt.parts('%s') UNION ALL SELECT reloptions::text FROM pg_class WHERE oid = '%[1]s'::regclass", table)
			pgtest.SameRows(t, pgtest.Rows(t, conn, parts), pgtest.Rows(t, home, parts))
			pgtest.Fails(t, home, "TABLE "+table, pgerrcode.FeatureNotSupported)
			if pgtest.Rows(t, home, fmt.Sprintf("SELECT FROM shunt.partitions WHERE object_owner || '.' || object_name = '%s'", table)) != nil {
				continue
			}
			digest := pgtest.Rows(t, conn, fmt.Sprintf("SELECT shunt.digest('%s')", table))[0]
			if first, ok := digests[table]; ok && first != digest {
				t.Errorf("the copies of %s differ", table)
			}
			digests[table] = digest
		}
	}
}

func runCheck(t *testing.T, c *cluster.Cluster) *check.Report {
	t.Helper()
	report, err := check.Run(t.Context(), pgtest.Config(t, c.Home.URL))
	pgtest.Must(t, err)
	return report
}

// leftBehind lists what a finished move must not leave in a database.
const leftBehind = `
	SELECT 'slot' FROM pg_replication_slots WHERE database = current_database()
	UNION ALL SELECT 'publication' FROM pg_publication
	UNION ALL SELECT 'connection' FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ '^pgshunt change .* [1-9]'
	UNION ALL SELECT 'move' FROM shunt.move UNION ALL SELECT 'stray' FROM shunt.stray UNION ALL SELECT 'handover' FROM shunt.handover
	UNION ALL SELECT 'unproven key' FROM pg_constraint WHERE NOT convalidated`

// requireTidy requires that no move has left anything behind, and that pgshunt check finds nothing.
func requireTidy(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, db := range c.Databases() {
		conn := pgtest.Connect(t, db.URL)
		pgtest.Want(t, conn, leftBehind)
		conn.Close(t.Context())
	}
	if report := runCheck(t, c); len(report.Findings) > 0 {
		t.Error(report)
	}
}

// valuesOf joins the values of all rows with spaces.
func valuesOf(results ...*pgconn.Result) string {
	var values [][]byte
	for _, result := range results {
		values = append(values, slices.Concat(result.Rows...)...)
	}
	return string(bytes.Join(values, []byte(" ")))
}
