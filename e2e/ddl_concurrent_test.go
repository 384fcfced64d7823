package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func TestEveryRouterFollowsDDLAtOnce(t *testing.T) {
	t.Parallel()
	first, a := placedLibrary(t, distributed)
	b := routertest.Serve(t, first.Cluster, server.Config{}).Connect(t)
	_, err := b.Prepare(t.Context(), "add", "INSERT INTO authors (id) VALUES ($1) RETURNING name", nil)
	pgtest.Must(t, err)
	row := "1|author 1"
	for i := range 5 {
		pgtest.Want(t, b, "SELECT * FROM authors ORDER BY id LIMIT 1", row)
		pgtest.Exec(t, a, fmt.Sprintf("ALTER TABLE authors ADD c%d integer DEFAULT %[1]d, ALTER name SET DEFAULT 'n%[1]d'", i))
		row += fmt.Sprint("|", i)
		result := b.ExecPrepared(t.Context(), "add", [][]byte{fmt.Append(nil, 20+i)}, nil, nil).Read()
		if pgtest.Must(t, result.Err); !slices.Equal(result.Rows[0][0], fmt.Append(nil, "n", i)) {
			t.Errorf("the default is %s after change %d", result.Rows[0][0], i)
		}
	}

	version := pgtest.Rows(t, a, "SELECT shunt.layout_version()")[0]
	pgtest.Exec(t, a, "ALTER TABLE authors ALTER name DROP DEFAULT")
	outdated := pgtest.Connect(t, first.Targets[0].URL)
	err = pgtest.Try(t, outdated, "SET shunt.layout_version = "+version+"; DELETE FROM authors")
	if mapping.RestoreCode(sqlerr.From(err)); !mapping.Outdated(err) {
		t.Errorf("a write by the earlier definition gave %v", err)
	}
}

func TestDDLAndWritersThatDeadlockAcrossTargets(t *testing.T) {
	t.Parallel()
	r, a := placedLibrary(t, "CALL shunt.add_mapping('public', 'authors', 't1'); CALL shunt.add_mapping('public', 'books', 't2')")
	b := r.Connect(t)
	pgtest.Exec(t, a, "BEGIN; UPDATE authors SET name = 'a'")
	pgtest.Exec(t, b, "BEGIN; UPDATE books SET title = 'b'")
	requireOneDeadlock(t, pgtest.Background(t, a, "CREATE INDEX ON books (title)"), pgtest.Background(t, b, "UPDATE authors SET name = 'b'"))
	pgtest.Exec(t, a, "COMMIT")
	pgtest.Exec(t, b, "COMMIT")
	requireAgreement(t, r)
}

func TestDDLLetsAnOpenTransactionFinish(t *testing.T) {
	t.Parallel()
	r, a := placedLibrary(t, distributed)
	b := r.Connect(t)
	targets := []*pgconn.PgConn{pgtest.Connect(t, r.Targets[0].URL), pgtest.Connect(t, r.Targets[1].URL)}
	onLast := pgtest.Rows(t, targets[1], "SELECT min(id) FROM authors")[0]
	for i, sql := range []string{
		"ALTER TABLE authors ALTER name SET DEFAULT 'x'", "CREATE INDEX named ON authors (name)", "DROP INDEX named",
		"ALTER TABLE books ADD FOREIGN KEY (author) REFERENCES authors", "BEGIN; LOCK authors; COMMIT", "TRUNCATE authors CASCADE",
	} {
		pgtest.Exec(t, a, "BEGIN; UPDATE authors SET name = 'a' WHERE id = "+onLast)
		outcome := pgtest.Background(t, b, sql)
		awaitWaiter(t, "Lock", targets...)
		pgtest.Exec(t, a, fmt.Sprintf("UPDATE authors AS unplanned%d SET name = 'b'; COMMIT", i))
		pgtest.Must(t, <-outcome)
	}
	requireAgreement(t, r)
}

func TestErrorsAfterOtherDDLTellTheCause(t *testing.T) {
	t.Parallel()
	r, a := placedLibrary(t, distributed)
	pgtest.Exec(t, a, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	pgtest.Exec(t, r.Connect(t), "ALTER TABLE authors ADD born date")
	pgtest.Fails(t, a, "TABLE authors", pgerrcode.SerializationFailure)
	pgtest.Exec(t, a, "ROLLBACK")

	pgtest.Exec(t, a, "BEGIN; ALTER TABLE authors ADD died date; ROLLBACK; BEGIN")
	pgtest.Refused(t, a, "DO $$ BEGIN DELETE FROM books; END $$", pgerrcode.FeatureNotSupported, "not at home")
}
