package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// Each copy runs a write by itself, so nothing in it may depend on that copy's clock or on the order of its rows.
func TestCopiesAgreeAfterAWrite(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `
		CREATE TABLE c (id integer PRIMARY KEY, n integer, at timestamptz, times timestamptz[], span tstzrange);
		CREATE TABLE s (id integer PRIMARY KEY, n integer);
		INSERT INTO c VALUES (1); INSERT INTO s VALUES (1, 10), (2, 20);
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
		CALL shunt.add_mapping('public', 's', 't1'); CALL shunt.add_mapping('public', 's', 't2')`)
	first, second := pgtest.Connect(t, r.Targets[0].URL), pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Exec(t, second, "UPDATE s SET n = n WHERE id = 1") // its rows are now stored in the other order

	for _, write := range []string{
		"UPDATE c SET n = s.n FROM s WHERE s.id IN (VALUES (1), (2))",
		"UPDATE c SET n = s.n FROM s WHERE s.id IN (SELECT c.id UNION SELECT c.id + 1)",
		"UPDATE c SET n = s.n FROM s WHERE s.id = (SELECT max(id) FROM s other WHERE other.n = s.n)",
		"UPDATE c SET at = 'now'",
		"UPDATE c SET at = ' NOW '",
		"UPDATE c SET at = E'now'",
		"UPDATE c SET at = $tag$now$tag$",
		"UPDATE c SET times = '{now}'",
		"INSERT INTO c (id, span) VALUES (2, '[2000-01-01,now)')",
	} {
		t.Run(write, func(t *testing.T) {
			pgtest.Exec(t, conn, "UPDATE c SET n = NULL, at = NULL, times = NULL")
			pgtest.Exec(t, conn, write)
			pgtest.Want(t, first, "TABLE c ORDER BY id", pgtest.Rows(t, second, "TABLE c ORDER BY id")...)
		})
	}
}
