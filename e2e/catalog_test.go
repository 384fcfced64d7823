package e2e

import (
	"strconv"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestSizesAreThoseOfTheTargets(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		layout  string
		holders int
	}{"mapped": {onOneTarget, 1}, "copied": {copied, 1}, "distributed": {distributed, 2}} {
		t.Run(name, func(t *testing.T) {
			r, conn := placedLibrary(t, c.layout)
			pgtest.Exec(t, conn, `ALTER TABLE books SET (autovacuum_enabled = off, toast.autovacuum_enabled = off);
				INSERT INTO books (author, title) SELECT n % 10 + 1, (SELECT string_agg(md5(n || '.' || g), '') FROM generate_series(1, n) g)
				FROM generate_series(1, 300) n;
				CREATE VIEW sizes AS SELECT relname, pg_total_relation_size(oid) AS bytes FROM pg_class WHERE relkind = 'r';
				PREPARE size_of (regclass) AS SELECT pg_table_size($1)`)
			onTargets := func(sql string) string {
				sum := 0
				for _, target := range r.Targets[:c.holders] {
					size, err := strconv.Atoi(pgtest.Rows(t, pgtest.Connect(t, target.URL), sql)[0])
					pgtest.Must(t, err)
					sum += size
				}
				return strconv.Itoa(sum)
			}
			for _, sql := range []string{
				"SELECT pg_relation_size('books')",
				"SELECT pg_relation_size('books'::regclass, 'fsm') + pg_relation_size('books_pkey')",
				"SELECT pg_indexes_size FROM pg_indexes_size('books')",
				"SELECT pg_catalog.pg_table_size(oid) FROM pg_class WHERE relname = 'books'",
				"SELECT pg_total_relation_size(reltoastrelid) FROM pg_class WHERE relname = 'books'",
				"SELECT max(pg_total_relation_size('books')) FROM authors",
			} {
				pgtest.Want(t, conn, sql, onTargets(sql))
			}
			total := onTargets("SELECT pg_total_relation_size('books')")
			pgtest.Want(t, conn, "SELECT bytes FROM sizes WHERE relname = 'books'", total)
			pgtest.Want(t, conn, "BEGIN; DECLARE c CURSOR FOR SELECT pg_total_relation_size('books'); FETCH c; COMMIT", total)
			pgtest.Want(t, conn, "EXECUTE size_of ('books')", onTargets("SELECT pg_table_size('books')"))
			pgtest.Want(t, conn, "SELECT pg_relation_size(0), pg_relation_size('pg_class') > 0", "NULL|t")
			pgtest.Fails(t, conn, "SELECT pg_relation_size('books', 'spoon')", pgerrcode.InvalidParameterValue)

			homes := pgtest.Rows(t, pgtest.Connect(t, r.Home.URL), "SELECT pg_database_size(current_database())")[0]
			pgtest.Want(t, conn, "SELECT pg_database_size(current_database()) >= "+homes+" + "+total, "t")

			pgtest.Exec(t, conn, "CALL shunt.disable_routing()")
			pgtest.Refused(t, conn, "SELECT pg_table_size('books')", pgerrcode.SQLClientUnableToEstablishSQLConnection, "books")
		})
	}
}

func TestCatalogsShowASequencesRealPosition(t *testing.T) {
	t.Parallel()
	_, conn := placedLibrary(t, onOneTarget)
	const positions = "SELECT last_value, pg_sequence_last_value('books_id_seq') FROM pg_sequences WHERE schemaname = 'public'"
	pgtest.Want(t, conn, "SELECT nextval('books_id_seq');"+positions, "31", "31|31")
	pgtest.Want(t, conn, "ALTER SEQUENCE books_id_seq RESTART;"+positions, "NULL|NULL")
}

func TestCatalogsListNoGuards(t *testing.T) {
	t.Parallel()
	_, conn := placedLibrary(t, distributed)
	pgtest.Want(t, conn, `SELECT (SELECT count(tableoid) FROM pg_trigger WHERE tgrelid = 'books'::regclass),
		(SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = 'public'),
		(SELECT count(s) FROM pg_class c LEFT JOIN pg_statistic_ext s (id, relation, name) ON relation = c.oid)`, "0|0|0")
}
