package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestCopiesGoBesideTheirSiblings(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	differingCopies(t, r)
	conn := r.Connect(t)
	for range 10 {
		pgtest.Want(t, conn, "SELECT e.place FROM emp e JOIN dept d USING (id)", "emp on t2")
		pgtest.Want(t, conn, `WITH a AS (SELECT d.place FROM tab2, tab_dup d), b AS (SELECT d.place FROM tab1, tab_dup d)
			SELECT * FROM a, b`, "tab_dup on t2|tab_dup on t1")
		pgtest.Want(t, conn, "SELECT (SELECT place FROM tab_dup) FROM tab1", "tab_dup on t1")
		pgtest.Want(t, conn, `BEGIN; MERGE INTO tab1 USING tab_dup d ON d.id = tab1.id WHEN MATCHED THEN UPDATE SET place = d.place;
			SELECT place FROM tab1; ROLLBACK`, "tab_dup on t1")
		pgtest.Want(t, conn, "BEGIN; SELECT FROM tab2 WHERE false; SELECT place FROM tab_dup; COMMIT", "tab_dup on t2")
	}

	report := routing(t, conn, "", "SELECT * FROM emp JOIN dept USING (id)")
	if got := fmt.Sprint(report.Targets, report.Tables); got !=
		"[t2] [{public.emp [t2] beside public.dept at the same query level} {public.dept [t2] its only mapping}]" {
		t.Errorf("the report is %s", got)
	}
}

func TestACopyIsChosenAtEachExecution(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	differingCopies(t, r)
	conn := r.Connect(t)
	_, err := conn.Prepare(t.Context(), "read", "SELECT place FROM tab_dup", nil)
	pgtest.Must(t, err)
	seen := map[string]bool{}
	for range 60 {
		result := conn.ExecPrepared(t.Context(), "read", nil, nil, nil).Read()
		pgtest.Must(t, result.Err)
		seen[string(result.Rows[0][0])] = true
	}
	if len(seen) != 2 {
		t.Errorf("60 executions read only %v", seen)
	}
}

func TestARejectionTakesHold(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	differingCopies(t, r)
	conn, t2 := r.Connect(t), pgtest.Connect(t, r.Targets[1].URL)
	id, err := r.RouterID(t.Context())
	pgtest.Must(t, err)
	_, err = conn.Prepare(t.Context(), "read", "SELECT place FROM tab2", nil)
	pgtest.Must(t, err)

	pgtest.Exec(t, t2, "CALL shunt.reject_mapping('public', '"+id+"')")
	pgtest.Within(t, 5*time.Second, "the prepared statement fails", func() bool {
		return conn.ExecPrepared(t.Context(), "read", nil, nil, nil).Read().Err != nil
	})
	pgtest.Refused(t, conn, "SELECT * FROM tab2", pgerrcode.InsufficientPrivilege, `"t2"`, "shunt.accept_mapping('public', '"+id+"')")
	for range 10 {
		pgtest.Want(t, conn, "SELECT place FROM tab_dup", "tab_dup on t1")
	}

	pgtest.Exec(t, t2, "CALL shunt.accept_mapping('public', '"+id+"')")
	pgtest.Want(t, conn, "SELECT place FROM tab2", "tab2 on t2")
}

func TestLayoutsThatCannotHold(t *testing.T) {
	t.Parallel()
	conn := routertest.New(t, 2).Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE parent (id integer PRIMARY KEY, email text UNIQUE); CREATE TABLE child (id integer REFERENCES parent);
		CREATE SCHEMA other; CREATE TABLE other.t (id integer); CREATE TABLE floats (x float8)`)
	pgtest.Refused(t, conn, "CALL shunt.add_mapping('public', 'floats', 't9')", pgerrcode.UndefinedObject, "t9", "add_target")
	pgtest.Refused(t, conn, "CALL shunt.add_mapping('other', 't', 't1')", pgerrcode.InsufficientPrivilege, "other", "accept_mapping")
	pgtest.Refused(t, conn, "CALL shunt.distribute_table('parent', key => 'id', targets => '{t1,t2}')", pgerrcode.FeatureNotSupported, "parent_email_key")
	pgtest.Refused(t, conn, "CALL shunt.add_mapping('public', 'child', 't1')", pgerrcode.FeatureNotSupported, "child_id_fkey")
	pgtest.Refused(t, conn, "CALL shunt.distribute_table('floats', key => 'x', targets => '{t1,t2}')", pgerrcode.FeatureNotSupported, "double precision")
	pgtest.Want(t, conn, "SELECT count(*) FROM shunt.mappings", "0")
}

func TestKeysGoWherePostgreSQLHashesThem(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 3)
	conn := r.Connect(t)
	for kind, values := range map[string][]string{
		"smallint":     {"1", "-7", "'12'", "12.6", "NULL", "2 + 3"},
		"bigint":       {"5000000000", "-9223372036854775808", "' 7 '"},
		"numeric(6,2)": {"1.005", "'2.50'", "3", "'NaN'"},
		"varchar(3)":   {"'a'", "'abc   '", "7", "''", "E'\\t'", "$$é$$"},
		"uuid":         {"'{3F2B8C1E5D4A4E6F9A7B0C1D2E3F4A5B}'", "gen_random_uuid()"},
		"date":         {"'2026-02-01'", "'Feb 2, 2026'", "'today'", "now() + interval '9 days'"},
		"timestamp(0)": {"'2026-02-01 10:00:00.6'", "'infinity'"},
		"timestamptz":  {"'2026-02-01 10:00'", "'2026-02-01 10:00+05:30'", "now()", "clock_timestamp()"},
	} {
		table := fmt.Sprintf("%q", kind)
		pgtest.Exec(t, conn, fmt.Sprintf("CREATE TABLE %s (k %s); CALL shunt.distribute_table('%[1]s', key => 'k', targets => '{t1,t2,t3}')", table, kind))
		for _, value := range values {
			pgtest.Exec(t, conn, fmt.Sprintf("INSERT INTO %s VALUES (%s)", table, value))
		}
		for _, target := range r.Targets {
			for _, key := range pgtest.Rows(t, pgtest.Connect(t, target.URL), "SELECT quote_nullable(k) FROM "+table) {
				pgtest.Want(t, conn, fmt.Sprintf(`SELECT target FROM shunt.partitions
					WHERE object_name = '%s' AND partition = shunt.partition_of('%s', %s::%s)`, kind, table, key, kind), target.Name)
				if key != "NULL" && !slices.Contains(pgtest.Rows(t, conn, fmt.Sprintf("SELECT true FROM %s WHERE k = %s", table, key)), "t") {
					t.Errorf("%s %s is not found by its key", kind, key)
				}
			}
		}
		pgtest.Want(t, conn, "SELECT count(*) FROM "+table, fmt.Sprint(len(values)))
	}
}

func TestAnotherRoutersChangeIsSeen(t *testing.T) {
	t.Parallel()
	first := routertest.New(t, 2)
	a, b := first.Connect(t), routertest.Serve(t, first.Cluster, server.Config{}).Connect(t)
	pgtest.Exec(t, a, "CREATE TABLE t (id integer PRIMARY KEY)")
	pgtest.Exec(t, b, "INSERT INTO t VALUES (1)")
	pgtest.Exec(t, a, "CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')")
	pgtest.Exec(t, b, "INSERT INTO t VALUES (2)")
	pgtest.Want(t, a, "SELECT id FROM t ORDER BY id", "1", "2")
}

func TestColumnsOfOIDsStayAtHome(t *testing.T) {
	t.Parallel()
	conn := spread(t, server.Config{}).Connect(t)
	pgtest.Exec(t, conn, "CREATE DOMAIN relations AS regclass[]; CREATE TABLE audit (id integer, seen relations)")
	pgtest.Refused(t, conn, "CALL shunt.add_mapping('public', 'audit', 't1')", pgerrcode.FeatureNotSupported, "seen")
	pgtest.Refused(t, conn, "ALTER TABLE d ADD kind regtype", pgerrcode.FeatureNotSupported, "kind")
}
