package e2e

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestHashTextAdoptsWhatPLProxyPartitioned(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	const tables = "CREATE TABLE users (name text PRIMARY KEY, n integer); CREATE TABLE ids (id bigint PRIMARY KEY); CREATE TABLE days (day date)"
	pgtest.Exec(t, conn, tables)
	var versions [2][]string
	for i, target := range r.Targets { // of four partitions, the first two are on t1
		direct := pgtest.Connect(t, target.URL)
		pgtest.Exec(t, direct, tables+fmt.Sprintf(`;
			INSERT INTO users SELECT 'ü' || n, n FROM generate_series(1, 200) n WHERE (hashtext('ü' || n) & 3) / 2 = %d;
			INSERT INTO ids SELECT n FROM generate_series(-50, 49) n WHERE hashtext(n::text) & 1 = %[1]d`, i))
		versions[i] = pgtest.Rows(t, direct, "SELECT xmin, ctid, name FROM users ORDER BY name")
	}

	pgtest.Refused(t, conn, "CALL shunt.distribute_table('users', key => 'name', method => 'hashtext', targets => '{t1,t2}')", "23514")
	pgtest.Refused(t, conn, "CALL shunt.distribute_table('users', key => 'name', method => 'hashtext', targets => '{t1,t1,t2}')", "22023", "power of two")
	pgtest.Refused(t, conn, "CALL shunt.distribute_table('days', key => 'day', method => 'hashtext', targets => '{t1,t2}')", "0A000", "text")
	pgtest.Exec(t, conn, `CALL shunt.distribute_table('users', key => 'name', method => 'hashtext', targets => '{t1,t1,t2,t2}');
		CALL shunt.distribute_table('ids', key => 'id', method => 'hashtext', targets => '{t1,t2}')`)
	for i, target := range r.Targets {
		pgtest.Want(t, pgtest.Connect(t, target.URL), "SELECT xmin, ctid, name FROM users ORDER BY name", versions[i]...)
	}

	pgtest.Want(t, conn, "SELECT count(*), bool_and(shunt.partition_of('users', name) = hashtext(name) & 3) FROM users", "200|t")
	for n := 1; n <= 20; n++ {
		sql := fmt.Sprintf("SELECT n FROM users WHERE name = 'ü%d'", n)
		if targets := routing(t, conn, "", sql).Targets; len(targets) != 1 {
			t.Errorf("%s\nruns on %v", sql, targets)
		}
		pgtest.Want(t, conn, sql, strconv.Itoa(n))
		pgtest.Want(t, conn, fmt.Sprintf("SELECT -id FROM ids WHERE id = -%d", n), strconv.Itoa(n))
	}
	pgtest.Exec(t, conn, "INSERT INTO users SELECT 'new' || n, n FROM generate_series(1, 50) n")
	for i, target := range r.Targets {
		pgtest.Want(t, pgtest.Connect(t, target.URL), "SELECT DISTINCT (hashtext(name) & 3) / 2 FROM users", strconv.Itoa(i))
	}
}
