package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestConcurrentWritersKeepCopiesAlike(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 3)
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE c (id serial PRIMARY KEY, n bigint DEFAULT 1, token uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT now());
		INSERT INTO c SELECT FROM generate_series(1, 5);
		CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2'); CALL shunt.add_mapping('public', 'c', 't3')`)
	var writers sync.WaitGroup
	for _, sql := range []string{
		"UPDATE c SET n = (n * 3 + 1) % 1009",
		"UPDATE c SET n = (SELECT sum(n) % 997 FROM c), at = now() WHERE id % 2 = 0",
		"UPDATE c SET token = gen_random_uuid() WHERE random() < 0.5",
		"INSERT INTO c DEFAULT VALUES",
		"BEGIN; SELECT FROM c WHERE id = 1 FOR UPDATE; DELETE FROM c WHERE id > 5 AND n % 2 = 0; COMMIT",
	} {
		conn := r.Connect(t)
		writers.Go(func() {
			for range 15 {
				if err := pgtest.Try(t, conn, sql); err != nil {
					t.Errorf("%s: %v", sql, err)
					return
				}
			}
		})
	}
	writers.Wait()
	first := pgtest.Rows(t, pgtest.Connect(t, r.Targets[0].URL), "TABLE c")
	for _, target := range r.Targets[1:] {
		pgtest.SameRows(t, pgtest.Rows(t, pgtest.Connect(t, target.URL), "TABLE c"), first)
	}
}

func TestConcurrentWritersOfAllTargetsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE d AS SELECT g AS id, 0 AS n FROM generate_series(1, 2) g;
		CALL shunt.distribute_table('d', method => 'range', key => 'id', bounds => '{2}', targets => '{t1,t2}')`)
	var writers sync.WaitGroup
	for range 4 {
		conn := r.Connect(t)
		writers.Go(func() {
			for range 25 {
				if err := pgtest.Try(t, conn, "UPDATE d SET n = n + 1"); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	pgtest.Want(t, r.Connect(t), "SELECT n FROM d", "100", "100")
}

func TestAWriteToCopiesThatDifferFails(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	differingCopies(t, r)
	conn := r.Connect(t)
	pgtest.Refused(t, conn, "DELETE FROM tab_dup WHERE place LIKE '%t1'", pgerrcode.ObjectNotInPrerequisiteState, "public.tab_dup", "1 rows on t1 and 0 on t2")
	pgtest.Want(t, conn, "SELECT d.place FROM tab_dup d, tab1", "tab_dup on t1")
}

func TestNewRowsGoRoundInTurn(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, "CREATE TABLE log (n integer); CALL shunt.distribute_table('log', method => 'round_robin', targets => '{t1,t2}')")
	for _, sql := range slices.Concat(slices.Repeat([]string{"VALUES (1)"}, 4), []string{"VALUES (1), (2), (3), (4)", "SELECT generate_series(1, 4)"}) {
		pgtest.Exec(t, conn, "INSERT INTO log "+sql)
	}
	for _, target := range r.Targets {
		pgtest.Want(t, pgtest.Connect(t, target.URL), "SELECT count(*) FROM log", "6")
	}
}

func TestAKeyDoesNotMoveWhereThatWouldCascade(t *testing.T) {
	t.Parallel()
	conn := routertest.New(t, 2).Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE parent (id integer PRIMARY KEY); CREATE TABLE child (id integer REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
		CALL shunt.distribute_table('parent', method => 'range', key => 'id', bounds => '{10}', targets => '{t1,t2}');
		CALL shunt.distribute_table('child', key => 'id', colocate_with => 'parent')`)
	pgtest.Refused(t, conn, "UPDATE parent SET id = 11 WHERE id = 1", pgerrcode.FeatureNotSupported, "foreign key")
	for id := 2; id <= 3; id++ {
		pgtest.Want(t, conn, fmt.Sprintf("UPDATE parent SET id = %d WHERE id = %d; TABLE child", id, id-1), fmt.Sprint(id))
	}
}

func TestCopiesStayAlikeWhenTheirRowsAreInAnotherOrder(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn, second := r.Connect(t), pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Exec(t, conn, `CREATE TABLE x (id integer PRIMARY KEY, t text, r float DEFAULT random()); INSERT INTO x VALUES (1), (2);
		CREATE TABLE src AS SELECT g AS id, 1 AS x, 's' || g AS t, 10.0::float ^ (g * 4 - 12) / 3 AS f FROM generate_series(1, 6) g;
		CREATE INDEX backwards ON src (id DESC);
		CALL shunt.add_mapping('public', 'x', 't1'); CALL shunt.add_mapping('public', 'x', 't2');
		CALL shunt.add_mapping('public', 'src', 't1'); CALL shunt.add_mapping('public', 'src', 't2')`)
	pgtest.Exec(t, second, "CLUSTER src USING backwards")
	for _, sql := range []string{
		"UPDATE x SET t = src.t FROM src WHERE src.x = x.id RETURNING src.id, x.*",
		"UPDATE x SET t = v.t FROM (VALUES (1, 'a'), (1, 'b')) v (id, t) WHERE v.id = x.id RETURNING *",
		"UPDATE x SET t = (SELECT t FROM src WHERE src.x = x.id LIMIT 1)",
		"UPDATE x SET t = (SELECT string_agg(t, ',') FROM src)",
		"UPDATE x SET t = ARRAY(SELECT t FROM src WHERE src.x = x.id)::text, r = (SELECT sum(f) FROM src)",
		"INSERT INTO x SELECT x + 10, t, 0 FROM src ON CONFLICT DO NOTHING",
		"INSERT INTO x VALUES (1) ON CONFLICT (id) DO UPDATE SET t = 'again' RETURNING xmax = 0",
		"INSERT INTO x (id, t) SELECT * FROM unnest('{20,21}'::integer[], '{a,b}'::text[])",
		"WITH new AS (INSERT INTO x (id) SELECT * FROM generate_series(30, 32) RETURNING r) SELECT * FROM new",
		"UPDATE x SET t = xmin::text",
		"UPDATE x SET (r, t) = (DEFAULT, 'a')",
	} {
		t.Run(sql, func(t *testing.T) {
			pgtest.Exec(t, conn, sql)
			pgtest.SameRows(t, pgtest.Rows(t, second, "TABLE x"), pgtest.Rows(t, pgtest.Connect(t, r.Targets[0].URL), "TABLE x"))
		})
	}
	pgtest.Refused(t, conn, "DELETE FROM src p USING src q WHERE p.x = q.x AND p.ctid > q.ctid", pgerrcode.FeatureNotSupported, "primary key")
}

func TestCopiedTablesTakeTurnsByGroup(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 3)
	holder, other := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, holder, `CREATE TABLE parent (id integer PRIMARY KEY); CREATE TABLE apart (id integer PRIMARY KEY);
		CREATE TABLE child (id integer REFERENCES parent); CREATE TABLE sibling (id integer REFERENCES parent);
		CREATE TABLE facts (id integer REFERENCES parent, apart integer REFERENCES apart);
		CALL shunt.add_mapping('public', 'parent', 't1'); CALL shunt.add_mapping('public', 'parent', 't2'); CALL shunt.add_mapping('public', 'parent', 't3');
		CALL shunt.add_mapping('public', 'child', 't2'); CALL shunt.add_mapping('public', 'child', 't3');
		CALL shunt.add_mapping('public', 'sibling', 't1'); CALL shunt.add_mapping('public', 'sibling', 't2');
		CALL shunt.add_mapping('public', 'apart', 't1'); CALL shunt.add_mapping('public', 'apart', 't2');
		CALL shunt.distribute_table('facts', key => 'id', targets => '{t1,t2}')`)
	pgtest.Exec(t, other, "SET lock_timeout = '200ms'")
	load := func(table string) error {
		_, err := other.CopyFrom(t.Context(), strings.NewReader(""), "COPY "+table+" FROM STDIN")
		return err
	}

	pgtest.Exec(t, holder, "BEGIN; DELETE FROM child")
	pgtest.Exec(t, other, "DELETE FROM apart; SELECT FROM apart FOR SHARE")
	pgtest.Must(t, load("apart"))
	for _, sql := range []string{"DELETE FROM child", "DELETE FROM parent", "DELETE FROM sibling", "SELECT FROM parent FOR SHARE"} {
		pgtest.Fails(t, other, sql, pgerrcode.LockNotAvailable)
	}
	pgtest.WantCode(t, load("parent"), pgerrcode.LockNotAvailable)

	pgtest.Exec(t, holder, "COMMIT")
	pgtest.Exec(t, holder, "ALTER TABLE apart ADD FOREIGN KEY (id) REFERENCES parent")
	pgtest.Exec(t, holder, "BEGIN; DELETE FROM child")
	pgtest.Fails(t, other, "DELETE FROM apart", pgerrcode.LockNotAvailable)
}
