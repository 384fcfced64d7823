package e2e

import (
	"fmt"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// requireSameDDL runs a file's cases in order, beside one PostgreSQL that has the schema.
func requireSameDDL(t *testing.T, r *routertest.Router, schema, file string, mode compare.Mode) {
	t.Helper()
	pair, err := compare.Open(t.Context(), routertest.Reference(t, schema), r.URL, mode)
	pgtest.Must(t, err)
	for _, c := range pgtest.Cases(t, testdata, "testdata/ddl/"+file+".sql") {
		pgtest.SameOn(t, pair, c)
		requireAgreement(t, r)
	}
}

func TestDDLGivesOnePostgreSQLsAnswers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, layout string
		mode         compare.Mode
	}{
		{"mapped", onOneTarget, compare.Binary}, {"copied", copied, compare.Extended},
		{"distributed", distributed, compare.Simple}, {"schema", wholeSchema, compare.Simple},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r, _ := placedLibrary(t, c.layout)
			pgtest.Must(t, r.Accept(t.Context(), "archive", "attic"))
			requireSameDDL(t, r, library, "tables", c.mode)
		})
	}
}

func TestDDLThatTheLayoutCannotUphold(t *testing.T) {
	t.Parallel()
	r, conn := placedLibrary(t, distributed+`
		CREATE TABLE genres (name text); INSERT INTO genres VALUES ('a'), ('b'); CREATE TABLE local (id integer PRIMARY KEY);
		CREATE FUNCTION shelved() RETURNS bigint LANGUAGE sql VOLATILE AS 'SELECT count(*) FROM books';
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE FUNCTION pure() RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT 1';
		CREATE TRIGGER touch BEFORE INSERT ON books FOR EACH ROW EXECUTE FUNCTION touch(); CREATE SCHEMA closed;
		CALL shunt.add_mapping('public', 'genres', 't1'); CALL shunt.add_mapping('public', 'genres', 't2')`)
	for sql, reason := range map[string]string{
		"CREATE UNIQUE INDEX ON books (title)":                                                                        `distribution key "author"`,
		"CREATE UNIQUE INDEX CONCURRENTLY ON books (title)":                                                           `distribution key "author"`,
		"ALTER TABLE books DROP author":                                                                               "distribution key",
		"ALTER TABLE books ALTER author TYPE text":                                                                    "distribution key",
		"ALTER TABLE books ALTER author TYPE integer USING author + 1":                                                "wrong targets",
		"ALTER TABLE books ADD FOREIGN KEY (id) REFERENCES authors":                                                   "would be split",
		"ALTER TABLE books ADD FOREIGN KEY (id) REFERENCES local":                                                     "would be split",
		"CREATE TABLE notes (author integer REFERENCES authors)":                                                      "would be split",
		"CREATE TRIGGER t AFTER INSERT ON genres FOR EACH ROW EXECUTE FUNCTION touch()":                               "every copy",
		"CREATE RULE r AS ON DELETE TO books DO INSTEAD NOTHING":                                                      "rules",
		"ALTER TABLE genres ADD x float8 DEFAULT random()":                                                            "no primary key",
		"ALTER TABLE genres ALTER name TYPE float8 USING random()":                                                    "would differ",
		"ALTER TABLE books ALTER title TYPE date USING now()":                                                         "reads the time",
		"ALTER TABLE authors ALTER name TYPE bigint USING shelved()":                                                  "public.books",
		"ALTER TABLE authors ADD n bigint DEFAULT shelved()":                                                          "public.books",
		"ALTER TABLE books ADD n integer, ALTER n SET DEFAULT 1":                                                      "two ALTER TABLE",
		"CREATE OR REPLACE FUNCTION pure() RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT shelved()'": "STABLE",
		"CREATE TABLE novels () INHERITS (books)":                                                                     "inherit",
		"CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS " +
			"'BEGIN INSERT INTO local VALUES (1); RETURN NEW; END'": "public.local",
	} {
		pgtest.Refused(t, conn, sql, pgerrcode.FeatureNotSupported, reason)
	}
	pgtest.Refused(t, conn, "ALTER TABLE books SET SCHEMA closed", pgerrcode.InsufficientPrivilege, "accept_mapping('closed'")
	pgtest.Fails(t, conn, "CREATE UNIQUE INDEX CONCURRENTLY ON books (author)", pgerrcode.UniqueViolation)
	for _, target := range r.Targets {
		pgtest.Want(t, pgtest.Connect(t, target.URL), "SELECT count(*) FROM pg_index WHERE indrelid = 'books'::regclass", "1")
	}

	pgtest.Exec(t, conn, `CREATE TABLE notes (author integer REFERENCES authors);
		CALL shunt.distribute_table('notes', key => 'author', colocate_with => 'authors')`)
	pgtest.Fails(t, conn, "INSERT INTO notes VALUES (99)", pgerrcode.ForeignKeyViolation)
	requireAgreement(t, r)
}

func TestTriggersAndMappedCodeFollow(t *testing.T) {
	t.Parallel()
	r, conn := placedLibrary(t, onOneTarget+`
		CREATE FUNCTION shelved() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM books'; CALL shunt.add_mapping('public', 'shelved', 't1');
		CREATE VIEW titles AS SELECT title FROM books; CALL shunt.add_mapping('public', 'titles', 't1')`)
	pgtest.Exec(t, conn, `CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name = upper(NEW.name); RETURN NEW; END';
		CREATE TRIGGER shout BEFORE INSERT ON authors FOR EACH ROW EXECUTE FUNCTION shout(); ALTER TRIGGER shout ON authors RENAME TO loud`)
	pgtest.Want(t, conn, "INSERT INTO authors VALUES (11, 'a') RETURNING name", "A")
	pgtest.Want(t, conn, "ALTER TABLE authors DISABLE TRIGGER ALL; INSERT INTO authors VALUES (12, 'b') RETURNING name", "b")
	requireAgreement(t, r)
	pgtest.Want(t, conn, "ALTER TABLE authors ENABLE TRIGGER ALL; INSERT INTO authors VALUES (13, 'c') RETURNING name", "C")
	pgtest.Want(t, conn, "DROP TRIGGER loud ON authors; INSERT INTO authors VALUES (14, 'd') RETURNING name", "d")

	pgtest.Exec(t, conn, `CREATE FUNCTION shelved(integer) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM books WHERE author = $1';
		CREATE OR REPLACE FUNCTION shelved() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) + 1 FROM books';
		ALTER FUNCTION shelved() RENAME TO stocked;
		CREATE OR REPLACE VIEW titles AS SELECT title, id FROM books WHERE id = 2; ALTER VIEW titles RENAME TO second`)
	pgtest.Want(t, conn, "SELECT shelved(1), stocked(), * FROM second", "3|31|Book 2|2")

	pgtest.Exec(t, conn, "DROP FUNCTION shelved, stocked; DROP TABLE books, authors CASCADE")
	pgtest.Want(t, conn, "SELECT object_name FROM shunt.mappings UNION SELECT object_name FROM shunt.placements")
	pgtest.Want(t, conn, "CREATE TABLE books (id integer); INSERT INTO books VALUES (1); TABLE books", "1")
	requireAgreement(t, r)
}

func TestNewObjectsOfAMappedSchemaAreOnItsTarget(t *testing.T) {
	t.Parallel()
	r, conn := placedLibrary(t, wholeSchema)
	pgtest.Exec(t, conn, `BEGIN; CREATE TABLE loans (id integer GENERATED ALWAYS AS IDENTITY, author integer REFERENCES authors);
		INSERT INTO loans (author) VALUES (1); CREATE TABLE halves AS SELECT id / 3.0::float8 AS third FROM authors WHERE id = 1;
		CREATE FUNCTION lent() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM loans'; COMMIT`)
	target := pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Want(t, target, "SELECT * FROM loans, halves", "1|1|0.3333333333333333")
	pgtest.Want(t, conn, "SELECT lent()", "1")
	requireAgreement(t, r)

	pgtest.Exec(t, target, "CREATE TABLE theirs (id integer)")
	pgtest.Refused(t, conn, "CREATE TABLE theirs (id integer)", pgerrcode.DuplicateTable, `"t2"`, "add_mapping")
}

func TestWhatATargetHasOfItsOwnStays(t *testing.T) {
	t.Parallel()
	r, conn := placedLibrary(t, onOneTarget)
	target := pgtest.Connect(t, r.Targets[0].URL)
	pgtest.Exec(t, target, `CREATE INDEX theirs ON books (title); CREATE TABLE private (id integer);
		CREATE ROLE ddl_stranger; GRANT SELECT ON books TO ddl_stranger; CREATE FUNCTION f() RETURNS integer RETURN 1`)
	pgtest.Exec(t, conn, `CREATE FUNCTION f() RETURNS integer RETURN 2; DROP FUNCTION f; ALTER TABLE books ADD n integer;
		GRANT INSERT ON ALL TABLES IN SCHEMA public TO PUBLIC`)
	pgtest.Want(t, target, `SELECT 'theirs'::regclass, f(), has_table_privilege('ddl_stranger', 'books', 'SELECT'),
		has_table_privilege('ddl_stranger', 'books', 'INSERT'), has_table_privilege('ddl_stranger', 'private', 'INSERT')`, "theirs|1|t|t|f")
}

func TestPgbenchInitializesDistributedTables(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	initialize := func(steps string) { pgtest.Run(t, "", "pgbench", "-i", "-I", steps, r.URL) }
	initialize("dt")
	for table, key := range map[string]string{"accounts": "aid", "branches": "bid", "tellers": "tid", "history": "aid"} {
		pgtest.Exec(t, conn, fmt.Sprintf("CALL shunt.distribute_table('pgbench_%s', key => '%s', targets => '{t1,t2}')", table, key))
	}
	initialize("gvp")
	pgtest.Want(t, conn, "SELECT count(*) FROM pgbench_accounts", "100000")
	pgtest.Fails(t, conn, "INSERT INTO pgbench_accounts (aid) VALUES (7)", pgerrcode.UniqueViolation)
	for _, target := range r.Targets {
		pgtest.Want(t, pgtest.Connect(t, target.URL), "SELECT reltuples > 0 FROM pg_class WHERE relname = 'pgbench_accounts'", "t")
	}
	initialize("d")
	requireAgreement(t, r)
}

func TestForeignKeyIsAddedBeforeItsTableIsPlaced(t *testing.T) {
	t.Parallel()
	r, conn := placedLibrary(t, distributed+"CREATE TABLE filled AS SELECT 1 AS author")
	pgtest.Exec(t, conn, `BEGIN; CREATE TABLE notes (author integer); ALTER TABLE notes ADD FOREIGN KEY (author) REFERENCES authors;
		CALL shunt.distribute_table('notes', key => 'author', colocate_with => 'authors'); COMMIT`)
	pgtest.Fails(t, conn, "INSERT INTO notes VALUES (99)", pgerrcode.ForeignKeyViolation)
	pgtest.Refused(t, conn, "ALTER TABLE filled ADD FOREIGN KEY (author) REFERENCES authors", pgerrcode.FeatureNotSupported, "Place the table")
	pgtest.Refused(t, conn, "CREATE TABLE stray (author integer); ALTER TABLE stray ADD FOREIGN KEY (author) REFERENCES authors",
		pgerrcode.FeatureNotSupported, "would be split")
	requireAgreement(t, r)
}
