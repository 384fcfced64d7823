package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// PostgreSQL prints IN on a varchar, and BETWEEN among other conditions, in words that read back as others.
func TestDefinitionsThatReadBackInOtherWords(t *testing.T) {
	t.Parallel()
	_, conn := placedLibrary(t, onOneTarget)
	const condition = "state IN ('in', 'it''s out') AND (id BETWEEN 1 AND 99 AND author > 0)"
	for _, sql := range []string{
		"CREATE DOMAIN shelf AS varchar(4) CHECK (VALUE IN ('top', 'it''s'))",
		"ALTER TABLE books ADD state varchar(8) DEFAULT 'in', ADD shelf shelf",
		"ALTER TABLE books ADD CONSTRAINT known CHECK (" + condition + ") NOT VALID",
		"ALTER TABLE books VALIDATE CONSTRAINT known",
		"ALTER TABLE books ADD lent boolean GENERATED ALWAYS AS (id BETWEEN 1 AND 9 AND state IN ('out', 'lost')) STORED",
		"CREATE UNIQUE INDEX ON books (id) WHERE " + condition,
		"CREATE POLICY known ON books USING (" + condition + ")",
		"CREATE VIEW known AS SELECT id FROM books WHERE " + condition,
		"CALL shunt.add_mapping('public', 'known', 't1')",
		"CREATE OR REPLACE VIEW known AS SELECT id, title FROM books WHERE " + condition,
		"ALTER TABLE books ADD pages integer",
		"CALL shunt.add_mapping('public', 'books', 't1')",
		"UPDATE books SET shelf = left('top' || title, 3)::shelf",
	} {
		pgtest.Exec(t, conn, sql)
	}
	pgtest.Want(t, conn, "SELECT count(*) FROM known", "30")
	pgtest.Fails(t, conn, "UPDATE books SET state = 'lost'", "23514")
}
