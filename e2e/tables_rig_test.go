package e2e

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// This file has the tables and layouts that tests of several subjects use.

// spread returns a router with table d distributed over two targets, and table m mapped to the first.
func spread(t *testing.T, config server.Config) *routertest.Router {
	t.Helper()
	r := routertest.Ready(t, routertest.Cluster(t, 2), config)
	pgtest.Exec(t, r.Connect(t), `CREATE TABLE d (id integer PRIMARY KEY, at timestamptz DEFAULT now(), n serial);
		INSERT INTO d (id) SELECT generate_series(1, 100);
		CREATE TABLE m (id serial PRIMARY KEY, body text, at timestamptz DEFAULT now());
		CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}');
		CALL shunt.add_mapping('public', 'm', 't1')`)
	return r
}

// threeTables has table h at home, a on t1 and b on t2, each with the row (1, 0).
const threeTables = `
	CREATE TABLE h (id serial PRIMARY KEY, n integer CONSTRAINT h_n UNIQUE DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE a (id serial PRIMARY KEY, n integer CONSTRAINT a_n UNIQUE DEFERRABLE INITIALLY DEFERRED);
	CREATE TABLE b (id serial PRIMARY KEY, n integer CONSTRAINT b_n UNIQUE DEFERRABLE INITIALLY DEFERRED);
	INSERT INTO h (n) VALUES (0); INSERT INTO a (n) VALUES (0); INSERT INTO b (n) VALUES (0);
	CALL shunt.add_mapping('public', 'a', 't1'); CALL shunt.add_mapping('public', 'b', 't2')`

const sums = "SELECT (SELECT sum(n) FROM h), (SELECT sum(n) FROM a), (SELECT sum(n) FROM b)"

const addOne = "UPDATE h SET n = n + 1; UPDATE a SET n = n + 1; UPDATE b SET n = n + 1"

// copiedAndSpread adds, to threeTables, c with a copy on each target and d with the keys 1 to 100 divided among them.
const copiedAndSpread = `
	CREATE TABLE c (id integer PRIMARY KEY, n integer); INSERT INTO c VALUES (1, 0);
	CREATE TABLE d (id integer PRIMARY KEY, n integer); INSERT INTO d SELECT generate_series(1, 100), 0;
	CALL shunt.add_mapping('public', 'c', 't1'); CALL shunt.add_mapping('public', 'c', 't2');
	CALL shunt.distribute_table('d', key => 'id', targets => '{t1,t2}')`

const library = `
	CREATE TABLE authors (id integer PRIMARY KEY, name text);
	CREATE TABLE books (id serial, author integer, title text, PRIMARY KEY (author, id));
	INSERT INTO authors SELECT n, 'author ' || n FROM generate_series(1, 10) n;
	INSERT INTO books (author, title) SELECT n % 10 + 1, 'Book ' || n FROM generate_series(1, 30) n;`

// These are layouts of the library.
const (
	onOneTarget = "CALL shunt.add_mapping('public', 'authors', 't1'); CALL shunt.add_mapping('public', 'books', 't1');"
	copied      = onOneTarget + "CALL shunt.add_mapping('public', 'authors', 't2'); CALL shunt.add_mapping('public', 'books', 't2');"
	distributed = `CALL shunt.distribute_table('authors', key => 'id', targets => '{t1,t2}');
		CALL shunt.distribute_table('books', key => 'author', colocate_with => 'authors');`
	wholeSchema = "CALL shunt.add_mapping('public', '*', 't2');"
)

// placedLibrary returns a router with two targets, and a connection through it.
func placedLibrary(t *testing.T, layout string) (*routertest.Router, *pgconn.PgConn) {
	t.Helper()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, library+layout)
	return r, conn
}

const warehouse = `
	CREATE TYPE grade AS ENUM ('low', 'high');
	CREATE TABLE big (id integer PRIMARY KEY, kind integer, name text COLLATE "en-x-icu", grade grade, amount numeric, padding text);
	INSERT INTO big SELECT g, g % 10, md5(g::text), CASE WHEN g % 2 = 0 THEN 'low' ELSE 'high' END::grade, g * 7 % 1000, repeat('x', 200)
	FROM generate_series(1, 6000) g;
	CREATE TABLE beside AS SELECT g % 3000 AS big_id, g AS n FROM generate_series(1, 6000) g;
	CREATE TABLE apart AS SELECT g AS id, g * 3 % 6000 AS big_id FROM generate_series(1, 6000) g;
	CREATE TABLE kinds AS SELECT g AS kind, 'kind ' || g AS label FROM generate_series(0, 11) g;
	CREATE TABLE few AS SELECT g * 100 AS big_id FROM generate_series(1, 10) g;
	CREATE TABLE local AS TABLE few;
	CREATE VIEW joined AS SELECT big.*, apart.id AS apart_id FROM big JOIN apart ON apart.big_id = big.id;
	CREATE FUNCTION safe(numeric) RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT $1 < 5';
	CREATE FUNCTION restricted(numeric) RETURNS boolean IMMUTABLE PARALLEL RESTRICTED LANGUAGE sql AS 'SELECT $1 < 5';
	CREATE FUNCTION unlabelled(numeric) RETURNS boolean LANGUAGE sql AS 'SELECT $1 < 5'`

func placeWarehouse(t *testing.T, config server.Config) *routertest.Router {
	t.Helper()
	r := routertest.Ready(t, routertest.Cluster(t, 2), config)
	pgtest.Exec(t, r.Connect(t), warehouse+`;
		CALL shunt.distribute_table('big', key => 'id', targets => '{t1,t2}');
		CALL shunt.distribute_table('beside', key => 'big_id', colocate_with => 'big');
		CALL shunt.distribute_table('apart', key => 'id', targets => '{t1,t2}');
		CALL shunt.add_mapping('public', 'kinds', 't1');
		CALL shunt.add_mapping('public', 'kinds', 't2');
		CALL shunt.add_mapping('public', 'few', 't1')`)
	pgtest.Must(t, fixtures.Exec(t.Context(), r.Home.URL, "ANALYZE local"))
	return r
}

// differingCopies adopts tables whose rows say which target they are on.
func differingCopies(t *testing.T, r *routertest.Router) {
	t.Helper()
	for i, tables := range [][]string{{"emp", "tab_dup", "tab1"}, {"emp", "tab_dup", "tab2", "dept"}} {
		for _, table := range tables {
			pgtest.Must(t, fixtures.Exec(t.Context(), r.Targets[i].URL,
				fmt.Sprintf("CREATE TABLE %[1]s (id integer PRIMARY KEY, place text); INSERT INTO %[1]s VALUES (1, '%[1]s on t%[2]d')", table, i+1)))
			pgtest.Exec(t, r.Connect(t), fmt.Sprintf("CALL shunt.add_mapping('public', '%s', 't%d')", table, i+1))
		}
	}
}
