package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestWhatAMoveNeedsToGoOnline(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.LogicalCluster(t, 2), server.Config{})
	m := newMover(t, r.URL)
	m.call(t, `CREATE TABLE bare AS SELECT generate_series(1, 2000) id; CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY); INSERT INTO fleeting TABLE bare;
		CREATE TABLE small AS SELECT 1 AS id; CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents TABLE bare;
		CREATE TABLE family (id int PRIMARY KEY REFERENCES parents) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF family FOR VALUES FROM (0) TO (900);
		CREATE TABLE rest PARTITION OF family DEFAULT; INSERT INTO family TABLE bare; SET shunt.short_hold_limit = '16kB'`)
	const state = pgerrcode.ObjectNotInPrerequisiteState
	pgtest.Refused(t, m.PgConn, "CALL shunt.move_table('bare', 't1')", state, "no replica identity", "hold_writers => true")
	pgtest.Refused(t, m.PgConn, "CALL shunt.move_table('fleeting', 't1')", state, "unlogged", "hold_writers => true")
	const distribute = `CALL shunt.distribute_table('parents', key => 'id', targets => '{t1,t2}');
		CALL shunt.distribute_table('family', key => 'id', colocate_with => 'parents'); CALL shunt.move_table('small', 't2')`
	pgtest.Refused(t, m.PgConn, "INSERT INTO small VALUES (2);"+distribute, state, "other work")

	// What the transaction has set and read is no obstacle, and nor is a small table without a key.
	if said := m.call(t, "SET application_name = 'kept'; SET LOCAL work_mem = '9MB'; TABLE small;"+distribute); !strings.Contains(said, "switching") {
		t.Errorf("the notices were:\n%s", said)
	}
	m.call(t, "CALL shunt.move_partition('family', 0, 't2'); CALL shunt.move_table('bare', 't1', hold_writers => true)")
	m.call(t, "CALL shunt.move_table('low', 'home')")
	pgtest.Want(t, m.PgConn, "SHOW application_name; SHOW work_mem; TABLE small; SELECT count(*) FROM bare JOIN family USING (id) JOIN parents USING (id)",
		"kept", "4MB", "1", "2000")
	requireTidy(t, r.Cluster)
}

func TestMovesWithoutASuperuser(t *testing.T) {
	t.Parallel()
	var urls []string
	grant := func(sql string) {
		for n := range 2 {
			pgtest.Exec(t, pgtest.Connect(t, pgtest.Logical(t, n).URL("postgres")), sql)
		}
	}
	grant("CREATE ROLE humble_mover LOGIN CREATEROLE")
	for _, n := range []int{0, 1, 1} {
		database := pgtest.Database(t, pgtest.Logical(t, n))
		conn := pgtest.Connect(t, database)
		pgtest.Exec(t, conn, fmt.Sprintf("ALTER DATABASE %s OWNER TO humble_mover", pgtest.Rows(t, conn, "SELECT current_database()")[0]))
		urls = append(urls, pgtest.As(t, database, url.User("humble_mover")))
	}
	c, err := cluster.New(t.Context(), urls[0], urls[1:]...)
	pgtest.Must(t, err)
	m := newMover(t, routertest.Ready(t, c, server.Config{}).URL)
	m.call(t, alwaysOnline+`CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (a int PRIMARY KEY REFERENCES a ON DELETE CASCADE);
		INSERT INTO a SELECT FROM generate_series(1, 200); INSERT INTO b TABLE a`)
	const distribute = "CALL shunt.distribute_table('a', key => 'id', targets => '{t1,t2}'); CALL shunt.distribute_table('b', key => 'a', colocate_with => 'a')"
	pgtest.Refused(t, m.PgConn, distribute, pgerrcode.ObjectNotInPrerequisiteState, "ALTER ROLE humble_mover REPLICATION")
	grant("ALTER ROLE humble_mover REPLICATION")
	m.call(t, distribute)
	const needed = "GRANT SET ON PARAMETER session_replication_role TO humble_mover"
	pgtest.Refused(t, m.PgConn, "CALL shunt.move_partition('a', 0, 't2')", pgerrcode.InsufficientPrivilege, needed)
	grant(needed)
	m.call(t, "CALL shunt.move_partition('a', 0, 't2')")
	m.call(t, "CALL shunt.move_table('a', 'home')")
	pgtest.Want(t, m.PgConn, "INSERT INTO a DEFAULT VALUES RETURNING id; SELECT count(*) FROM b", "201", "200")
	requireTidy(t, c)
}
