package reshape_test

import (
	"fmt"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// TestSplitsKeepEveryKeyInItsPartition moves parts of each method, with moduli that are not powers of two among them.
func TestSplitsKeepEveryKeyInItsPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	for i, c := range []struct{ key, how, split string }{
		{"n * -1234567::int8", "partitions => 3", "0"},
		{"md5(n::text)::uuid", "partitions => 5", "1"},
		{"n::text", "method => 'hashtext'", "1"},
		{"chr(n + 40)", "method => 'range', bounds => '{Z}'", "1, at => 'a'"},
		{"to_timestamp(n * 1e7)", "method => 'range', bounds => '{1990-01-01}'", "0, at => '1980-01-01 12:00+03'"},
		{"n % 4 / 2.0", "method => 'list', bounds => '{0.50}'", "1, at => '1'"},
	} {
		table := fmt.Sprint("k", i)
		pgtest.Exec(t, r.home, fmt.Sprintf(`CREATE TABLE %s AS SELECT CASE WHEN n < 80 THEN %s END AS k FROM generate_series(1, 80) n;
			CREATE TABLE all%[1]s AS TABLE %[1]s`, table, c.key))
		r.apply(fmt.Sprintf("CALL shunt.distribute_table('%s', key => 'k', targets => '{t1,t2}', %s)", table, c.how))
		r.apply(fmt.Sprintf("CALL shunt.split_partition('%s', %s, target => 't3'); CALL shunt.move_partition('%[1]s', 0, 't2')", table, c.split))
		for target := 1; target <= 3; target++ {
			pgtest.Want(t, r.on[target], "SELECT k FROM "+table+" ORDER BY 1", pgtest.Rows(t, r.home, fmt.Sprintf(`
				SELECT k FROM all%s JOIN shunt.partitions ON (object_name, partition) = ('%[1]s', shunt.partition_of('%[1]s', k))
				WHERE target = 't%d' ORDER BY 1`, table, target))...)
		}
		pgtest.Want(t, r.on[3], "SELECT count(*) > 0 FROM "+table, "t")
	}
}

func TestRebalanceMovesTheFewest(t *testing.T) {
	t.Parallel()
	r := newRig(t, 4)
	r.apply("CREATE TABLE t AS SELECT generate_series(1, 500) id; CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2,t3}')")
	const shares = "SELECT string_agg(n::text, ' ' ORDER BY target) FROM (SELECT target, count(*) n FROM shunt.partitions GROUP BY 1) s"
	r.apply("CALL shunt.rebalance('t', dry_run => true)")
	pgtest.Want(t, r.home, shares, "22 21 21")
	for _, step := range [][3]string{{"t3,t2,t1", "0", "22 21 21"}, {"t1,t2,t3,t4", "16", "16 16 16 16"}, {"t2,t3,t4", "16", "22 21 21"}, {"t1,t3", "43", "32 32"}} {
		pgtest.Want(t, r.home, fmt.Sprintf("SELECT count(*) FROM shunt.rebalance_plan('t', '{%s}')", step[0]), step[1])
		r.apply(fmt.Sprintf("CALL shunt.rebalance('t', '{%s}')", step[0]))
		pgtest.Want(t, r.home, shares, step[2])
	}
	r.places("t", "t1 current", "t3 current")
	if rows := r.gathered("TABLE t"); len(rows) != 500 {
		t.Errorf("the targets have %d rows", len(rows))
	}
}

func TestMoveTableBeatsItsSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.apply("CREATE TABLE a (id serial); INSERT INTO a DEFAULT VALUES; CREATE VIEW v AS TABLE a; CREATE TABLE b ();" + mapTo("*", "t1"))
	pgtest.Exec(t, r.on[2], "CREATE TABLE a (id serial); INSERT INTO a VALUES (7), (8)")
	r.refuse("CALL shunt.move_table('a', 't2')", "55000", `1 row on target "t1" and 2 rows on target "t2"`)
	r.apply("CALL shunt.move_table('a', 'home')")
	r.apply(mapTo("*", "t1"))
	pgtest.Want(t, r.home, "INSERT INTO a DEFAULT VALUES; TABLE v; SELECT object_name FROM shunt.placements", "1", "2", "b")
	pgtest.Want(t, r.on[1], "TABLE a")

	r.apply(mapTo("a", "t1"))
	r.apply("CALL shunt.remove_mapping('public', '*'); CALL shunt.remove_mapping('public', 'a')")
	r.apply("CALL shunt.move_table('a', 'home')")
	pgtest.Want(t, r.home, "INSERT INTO a DEFAULT VALUES; TABLE a", "1", "2", "3")
}

func TestRowsMoveOnlyBesideWhatTheyReferTo(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.apply(`CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int, p int REFERENCES p); INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 2);
		CALL shunt.distribute_table('c', method => 'list', key => 'id', bounds => '{1}', targets => '{t1,t2}');` + mapTo("p", "t1", "t2"))
	pgtest.Exec(t, r.on[2], "DELETE FROM p WHERE id = 1")
	r.refuse("CALL shunt.rebalance('c', '{t2}')", "23503", "lacks the key (1)", "refresh_copy")
	r.refuse("CALL shunt.refresh_copy('p', 't1')", "23503")
	r.apply("CALL shunt.refresh_copy('p', 't2')")
	r.apply("CALL shunt.rebalance('c', '{t2}')")
	pgtest.Want(t, r.on[2], "SELECT count(*) FROM c JOIN p ON p.id = c.p", "2")
}

func TestSubscribersKeepTheirRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	pgtest.Exec(t, r.home, "CREATE TABLE t AS SELECT 1 AS id; CREATE PUBLICATION feed FOR ALL TABLES")
	r.refuse("CALL shunt.move_table('t', 't1')", "55000", "public.t", `"feed"`)
	pgtest.Exec(t, r.home, "DROP PUBLICATION feed; CREATE PUBLICATION feed FOR TABLE t")
	r.refuse(mapTo("t", "t1"), "55000", "ALTER PUBLICATION")
	pgtest.Exec(t, r.home, "ALTER PUBLICATION feed SET (publish = 'insert, update, delete')")
	r.apply(mapTo("t", "t1"))
	pgtest.Want(t, r.on[1], "TABLE t", "1")
}

func TestMoveTableAdoptsRowsThatReplaceKeptOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.apply("CREATE TABLE t AS SELECT 1 AS id;" + mapTo("t", "t1"))
	r.apply("CALL shunt.remove_mapping('public', 't')")
	pgtest.Exec(t, r.on[1], "DROP TABLE t; CREATE TABLE t AS SELECT 2 AS id")
	r.apply("CALL shunt.move_table('t', 't1')")
	r.places("t", "t1 current")
	pgtest.Want(t, r.on[1], "TABLE t", "2")
}

func TestRowsNeverArriveInAnUnloggedTable(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	const persistence = "SELECT relpersistence FROM pg_class WHERE oid = 't'::regclass; TABLE t"
	pgtest.Exec(t, r.on[2], "CREATE UNLOGGED TABLE t (id int)")
	r.apply("CREATE UNLOGGED TABLE t AS SELECT 1 AS id;" + mapTo("t", "t1"))
	r.apply("CALL shunt.move_table('t', 'home')")
	pgtest.Exec(t, r.home, "ALTER TABLE t SET LOGGED")
	r.apply(mapTo("t", "t1", "t2")) // t1 has the table that the rows left, and t2 one of its own
	pgtest.Want(t, r.on[1], persistence, "p", "1")
	pgtest.Want(t, r.on[2], persistence, "p", "1")
}

func TestATwinRenamedAtHomeAloneIsNotPlacedEmpty(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.apply("CREATE TABLE t AS SELECT 1 AS id;" + mapTo("t", "t1"))
	pgtest.Exec(t, r.home, "ALTER TABLE t RENAME TO u")
	r.refuse(mapTo("u", "t1"), "55000", "under another name")
	r.refuse("CALL shunt.move_table('u', 't2')", "55000", "Rename it back")
	pgtest.Exec(t, r.on[1], "ALTER TABLE t RENAME TO u")
	r.apply(mapTo("u", "t1"))
	pgtest.Want(t, r.on[1], "TABLE u", "1")
}
