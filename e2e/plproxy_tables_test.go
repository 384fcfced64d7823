package e2e

import (
	"cmp"
	"fmt"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func (r *proxyRig) tableAsCluster(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, `
		CREATE TABLE accounts (name text PRIMARY KEY); INSERT INTO accounts SELECT 'a' || n FROM generate_series(1, 20) n;
		CREATE TABLE days (day date); INSERT INTO days SELECT date '2020-01-01' + n FROM generate_series(0, 9) n;
		CREATE FUNCTION person(key bigint) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'people'; RUN ON key; SELECT name FROM people WHERE id = key; $$;
		CREATE FUNCTION persons(keys integer[]) RETURNS SETOF text LANGUAGE plproxy AS $$
			CLUSTER 'public.people'; SPLIT keys; RUN ON keys; SELECT name FROM people WHERE id = ANY (keys); $$;
		CREATE FUNCTION numbered(key integer) RETURNS text LANGUAGE plproxy AS $$
			CLUSTER 'people'; RUN ON shunt.partition_of('people', key); SELECT name FROM people WHERE id = key; $$;
		CREATE FUNCTION account(key text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'accounts'; RUN ON hashtext(key); SELECT name FROM accounts WHERE name = key; $$;
		CREATE FUNCTION folded(key text) RETURNS text LANGUAGE plproxy AS $$
			CLUSTER 'accounts'; RUN ON hashtext(lower(key)); SELECT name FROM accounts WHERE name = lower(key); $$;
		CREATE FUNCTION on_day(key date) RETURNS SETOF date LANGUAGE plproxy AS $$ CLUSTER 'days'; RUN ON key; SELECT day FROM days WHERE day = key; $$;
		CREATE FUNCTION misplaced(key text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'people'; RUN ON hashtext(key); SELECT 1; $$`)
	pgtest.Exec(t, conn, `CALL shunt.distribute_table('accounts', key => 'name', method => 'hashtext', targets => '{t2,t1,t1,t2}');
		CALL shunt.distribute_table('days', key => 'day', method => 'range', bounds => '{2020-01-05}', targets => '{t1,t2}')`)
	pgtest.Want(t, conn, "SELECT bool_and(person(id) = name), bool_and(numbered(id) = name) FROM people", "t|t")
	pgtest.Want(t, conn, "SELECT count(*) FROM persons('{1,2,3,4,5,6,7,8,9}')", "9")
	pgtest.Want(t, conn, "SELECT count(account(name)), count(folded(upper(name))) FROM accounts", "20|20")
	pgtest.Want(t, conn, "SELECT count(*) FROM days, on_day(day)", "10")
	pgtest.Want(t, conn, "SELECT on_day('January 9, 2020')", "2020-01-09")
	pgtest.Want(t, conn, "SELECT * FROM on_all('people') ORDER BY 1", "0", "1")
	pgtest.Refused(t, conn, "SELECT person(NULL)", "XX000", "NULL")
	pgtest.Refused(t, conn, "SELECT misplaced('a')", "XX000", "no key of public.people")
}

// moves checks that calls on a table lose no row, and see none twice, while its partitions move.
func (r *proxyRig) moves(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, `CREATE TABLE visits (id integer PRIMARY KEY);
		CREATE FUNCTION visit(key integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'visits'; RUN ON key; $$;
		CREATE FUNCTION visited() RETURNS SETOF bigint LANGUAGE plproxy AS $$ CLUSTER 'visits'; RUN ON ALL; SELECT count(*) FROM visits; $$`)
	pgtest.Exec(t, conn, "CALL shunt.distribute_table('visits', key => 'id', method => 'hashtext', targets => '{t1,t2,t1,t2}')")
	for _, target := range r.Targets {
		pgtest.Must(t, fixtures.Exec(t.Context(), target.URL,
			"CREATE FUNCTION visit(key integer) RETURNS integer LANGUAGE plpgsql AS 'BEGIN INSERT INTO visits VALUES (key); RETURN key; END'"))
	}
	moved := make(chan error, 1)
	go func() {
		var err error
		for _, target := range []string{"t2", "t1", "t2", "t1"} {
			err = cmp.Or(err, fixtures.Exec(t.Context(), r.URL, "CALL shunt.move_partition('visits', partition => 2, target => '"+target+"')"))
		}
		moved <- err
	}()
	n := 0
	for len(moved) == 0 && !t.Failed() {
		n++
		pgtest.Exec(t, conn, fmt.Sprintf("SELECT visit(%d)", n))
		pgtest.Want(t, conn, "SELECT sum(v) FROM visited() v", strconv.Itoa(n))
	}
	pgtest.Must(t, <-moved)
	pgtest.Want(t, conn, "SELECT count(*) FROM visits", strconv.Itoa(n))
}
