package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// threeTables has table h at home, a on t1 and b on t2, each with the row (1, 0).
const threeTables = `
	CREATE TABLE h (id serial PRIMARY KEY, n integer CONSTRAINT h_n UNIQUE DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE a (id serial PRIMARY KEY, n integer CONSTRAINT a_n UNIQUE DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE b (id serial PRIMARY KEY, n integer CONSTRAINT b_n UNIQUE DEFERRABLE INITIALLY DEFERRED);
	INSERT INTO h (n) VALUES (0); INSERT INTO a (n) VALUES (0); INSERT INTO b (n) VALUES (0);
	CALL shunt.add_mapping('public', 'a', 't1'); CALL shunt.add_mapping('public', 'b', 't2')`

const sums = "SELECT (SELECT sum(n) FROM h), (SELECT sum(n) FROM a), (SELECT sum(n) FROM b)"

func TestATransactionCommitsEverywhereOrNowhere(t *testing.T) {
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
