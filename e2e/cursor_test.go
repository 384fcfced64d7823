package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestRandomCursorMoves(t *testing.T) {
	t.Parallel()
	const table = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 6) g"
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), table+"; CALL shunt.distribute_table('t', method => 'round_robin', targets => '{t1,t2}')")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var cases []compare.Case
	for i := range 60 {
		script := []string{"BEGIN", fmt.Sprintf("DECLARE c %s CURSOR %s FOR SELECT id FROM t WHERE id <= %s ORDER BY id",
			pick("SCROLL", "SCROLL", "", "NO SCROLL"), pick("", "WITH HOLD"), pick("0", "1", "6", "6"))}
		for step := range 14 {
			n := fmt.Sprint(random.IntN(15) - 6)
			script = append(script, pick("FETCH ", "FETCH ", "MOVE ")+pick("NEXT", "NEXT", "PRIOR", "FIRST", "LAST", "ALL", "BACKWARD ALL", "0", n,
				"ABSOLUTE "+n, "RELATIVE "+n, "FORWARD "+n, "BACKWARD "+n)+" c")
			if step == 9 {
				script = append(script, "COMMIT")
			}
		}
		c := compare.Case{Name: fmt.Sprint(i)}
		for line, sql := range script {
			c.Statements = append(c.Statements, compare.Statement{SQL: sql, Line: line, Ordered: true})
		}
		cases = append(cases, c)
	}
	pgtest.SameIn(t, compare.Extended, routertest.Reference(t, table), r.URL, cases...)
}

// The targets would sleep on any row but the first few.
func TestCursorsFetchLazily(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5000);
		CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')`)
	pgtest.Exec(t, conn, `SET statement_timeout = '20s'; BEGIN;
		DECLARE c CURSOR FOR SELECT id, pg_sleep(CASE WHEN id > 100 THEN 60 ELSE 0 END) FROM t ORDER BY id`)
	pgtest.Exec(t, r.Connect(t), "DELETE FROM t WHERE id = 2")
	pgtest.Want(t, conn, "FETCH 2 c; SELECT count(*) FROM t; FETCH c; COMMIT", "1|", "2|", "4999", "3|")
}
