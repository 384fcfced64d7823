package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestLastValPassesOverAStatementThatDrewNothing(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 1)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE m (id serial); CREATE TABLE h (id serial); CREATE TABLE fires (id integer); SELECT setval('h_id_seq', 1000);
		CREATE FUNCTION idle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER idle BEFORE INSERT ON fires FOR EACH ROW EXECUTE FUNCTION idle();
		CALL shunt.add_mapping('public', 'm', 't1'); CALL shunt.add_mapping('public', 'fires', 't1')`)
	const target, home = "INSERT INTO m DEFAULT VALUES;", "INSERT INTO h DEFAULT VALUES RETURNING id;"
	const trigger, noRows = "INSERT INTO fires VALUES (1);", "INSERT INTO m SELECT WHERE false;"
	for _, c := range []struct {
		before, within string
		tooLate        bool
	}{{target, home + trigger, false}, {"", target + home + noRows, false}, {"", target + home + trigger, true}} {
		conn := routertest.Serve(t, r.Cluster, server.Config{}).Connect(t)
		for range 70 { // a router stops saving the values that nobody asks for
			pgtest.Exec(t, conn, target)
		}
		if c.tooLate {
			pgtest.Fails(t, conn, c.within+"SELECT lastval()", pgerrcode.ObjectNotInPrerequisiteState)
		}
		for range 2 {
			pgtest.Exec(t, conn, c.before)
			rows := pgtest.Rows(t, conn, c.within+"SELECT lastval()")
			pgtest.SameRows(t, rows[1:], rows[:1])
		}
	}
}
