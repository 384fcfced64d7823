package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestForeignKeysBetweenTheWritesOfAStatement(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TABLE parent (id integer PRIMARY KEY, n integer); INSERT INTO parent SELECT g, g FROM generate_series(1, 20) g;
		CREATE TABLE child (id integer REFERENCES parent, n integer); INSERT INTO child SELECT id, 0 FROM parent WHERE id <= 10;
		CREATE TABLE follower (id integer REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, n integer);
		INSERT INTO follower SELECT id, 0 FROM parent WHERE id > 10;`
	one := pgtest.Connect(t, routertest.Reference(t, schema))
	for name, layout := range map[string]string{
		"distributed": `CALL shunt.distribute_table('parent', key => 'id', targets => '{t1,t2}');
			CALL shunt.distribute_table('child', key => 'id', colocate_with => 'parent');
			CALL shunt.distribute_table('follower', key => 'id', colocate_with => 'parent')`,
		"copied": "CALL shunt.add_mapping('public', '*', 't1'); CALL shunt.add_mapping('public', '*', 't2')",
	} {
		t.Run(name, func(t *testing.T) {
			routed := routertest.New(t, 2).Connect(t)
			pgtest.Exec(t, routed, schema+layout)
			for _, sql := range []string{
				"WITH p AS (DELETE FROM parent WHERE n < 8 RETURNING id) DELETE FROM child WHERE id IN (SELECT id FROM p) RETURNING id",
				"WITH p AS (DELETE FROM parent WHERE n < 8 RETURNING *) DELETE FROM child c USING p WHERE p.id = c.id RETURNING p.n",
				"WITH p AS (DELETE FROM parent WHERE id < 8) DELETE FROM child WHERE id < 9",
				"WITH p AS (DELETE FROM parent WHERE n > 12 RETURNING id) DELETE FROM follower WHERE id IN (TABLE p) RETURNING id",
				"WITH p AS (UPDATE parent SET n = 0 WHERE n > 12 RETURNING id) UPDATE follower SET n = (SELECT count(*) FROM p) RETURNING n",
				"WITH c AS (DELETE FROM child RETURNING id) DELETE FROM parent WHERE n IN (TABLE c) RETURNING id",
			} {
				script := "BEGIN;" + sql + "; TABLE parent; TABLE child; TABLE follower; ROLLBACK"
				pgtest.SameRows(t, pgtest.Rows(t, routed, script), pgtest.Rows(t, one, script))
			}
			for sql, code := range map[string]string{
				"WITH p AS (DELETE FROM parent WHERE n < 8) DELETE FROM child WHERE id < 3":                                      pgerrcode.ForeignKeyViolation,
				"WITH c AS (INSERT INTO child VALUES (99), (1)) UPDATE parent SET n = 0":                                         pgerrcode.ForeignKeyViolation,
				"WITH p AS (DELETE FROM parent WHERE n < 8), c AS (DELETE FROM child) SELECT 1":                                  pgerrcode.FeatureNotSupported,
				"WITH p AS (DELETE FROM parent WHERE n > 12), f AS (DELETE FROM follower RETURNING id) TABLE f":                  pgerrcode.FeatureNotSupported,
				"WITH c AS (INSERT INTO child SELECT generate_series(30, 39)) INSERT INTO parent SELECT generate_series(30, 39)": pgerrcode.FeatureNotSupported,
			} {
				pgtest.Fails(t, routed, sql, code)
			}
			pgtest.Refused(t, routed, "WITH p AS (DELETE FROM parent WHERE n > 12), f AS (DELETE FROM follower) SELECT 1",
				pgerrcode.FeatureNotSupported, "follower_id_fkey")
		})
	}
}

func TestSetDefaultCannotMakeCopiesDiffer(t *testing.T) {
	t.Parallel()
	conn := routertest.New(t, 2).Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE parent (id integer PRIMARY KEY, n integer); INSERT INTO parent SELECT generate_series(0, 99);
		CREATE TABLE child (id integer DEFAULT (random() * 50)::integer REFERENCES parent ON DELETE SET DEFAULT ON UPDATE SET DEFAULT);
		INSERT INTO child VALUES (99);
		CALL shunt.add_mapping('public', '*', 't1'); CALL shunt.add_mapping('public', '*', 't2')`)
	pgtest.Fails(t, conn, "DELETE FROM parent WHERE id = 99", pgerrcode.FeatureNotSupported)
	pgtest.Fails(t, conn, "UPDATE parent SET id = 100 WHERE id = 99", pgerrcode.FeatureNotSupported)
	pgtest.Exec(t, conn, "UPDATE parent SET n = 1; INSERT INTO parent VALUES (101)")
	pgtest.Exec(t, conn, "ALTER TABLE child ALTER id SET DEFAULT extract(second FROM current_timestamp)")
	pgtest.Fails(t, conn, "DELETE FROM parent WHERE id = 99", pgerrcode.FeatureNotSupported)
	pgtest.Exec(t, conn, "ALTER TABLE child ALTER id SET DEFAULT 7")
	pgtest.Want(t, conn, "DELETE FROM parent WHERE id = 99; TABLE child", "7")
}
