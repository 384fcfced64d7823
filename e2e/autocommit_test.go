package e2e

import (
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// Two clients take turns on one connection, so each write follows a statement that hides the other's sequence values.
// From version 18, a server would leave the two in a transaction that nothing commits.
func TestAWriteBehindAQueuedStatementCommits(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.Cluster(t, 1), server.Config{PoolSize: 1})
	ann, bob := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, ann, `CREATE TABLE at_home (id serial, n integer UNIQUE DEFERRABLE INITIALLY DEFERRED);
		CREATE TABLE placed (id serial, n integer UNIQUE DEFERRABLE INITIALLY DEFERRED);
		CREATE PROCEDURE add_five() LANGUAGE plpgsql AS 'BEGIN INSERT INTO at_home (n) VALUES (5); COMMIT; END';
		CALL shunt.add_mapping('public', 'placed', 't1')`)
	for _, table := range []string{"at_home", "placed"} {
		pgtest.Exec(t, ann, "INSERT INTO "+table+" (n) VALUES (1)")
		pgtest.Exec(t, bob, "INSERT INTO "+table+" (n) VALUES (2)")
		pgtest.Exec(t, ann, "INSERT INTO "+table+" (n) SELECT 3")
		_, err := bob.CopyFrom(t.Context(), strings.NewReader("4\n"), "COPY "+table+" (n) FROM STDIN")
		pgtest.Must(t, err)
		pgtest.Fails(t, ann, "INSERT INTO "+table+" (n) VALUES (1)", pgerrcode.UniqueViolation)
		pgtest.Want(t, bob, "SELECT n FROM "+table+" ORDER BY n", "1", "2", "3", "4")
	}
	pgtest.Exec(t, bob, "CALL add_five()")
	pgtest.Want(t, ann, "SELECT max(n) FROM at_home", "5")
}
