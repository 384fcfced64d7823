package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// series joins n items, each made by a format of its number, which counts from first.
func series(format string, first, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, first+i)
	}
	return strings.Join(items, ",")
}

func TestEachTargetGetsItsOwnKeys(t *testing.T) {
	const first, count = 5000, 400
	r := placeWarehouse(t, server.Config{})
	conn, err := pgx.Connect(t.Context(), r.URL)
	pgtest.Must(t, err)
	defer conn.Close(t.Context())
	ids := make([]int32, count)
	args := make([]any, count)
	for i := range ids {
		ids[i], args[i] = int32(first+i), first+i
	}
	keys := regexp.MustCompile(`\b5[0-3]\d\d\b`)
	for condition, args := range map[string][]any{
		"IN (" + series("%d", first, count) + ")":           nil,
		"IN (" + series("'%d'::int8", first, count) + ")":   nil,
		"IN (" + series("$%d", 1, count) + ")":              args,
		"= ANY (ARRAY[" + series("%d", first, count) + "])": nil,
		"= ANY ('{" + series("%d", first, count) + "}')":    nil,
		"= ANY ($1)":            {ids},
		"= ANY ($1::integer[])": {"{" + series("%d", first, count) + "}"},
	} {
		sql := "SELECT count(*) FROM big WHERE id " + condition
		var found int
		if pgtest.Must(t, conn.QueryRow(t.Context(), sql, args...).Scan(&found)); found != count {
			t.Errorf("%.20s found %d rows", condition, found)
		}
		rows, _ := conn.Query(t.Context(), "EXPLAIN (COSTS off) "+sql, args...)
		lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
		pgtest.Must(t, err)
		lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "(id = ANY") })
		for _, line := range lines {
			if sent := len(keys.FindAllString(line, -1)); sent < count/3 || sent > 2*count/3 {
				t.Errorf("%.20s gave a target %d keys", condition, sent)
			}
		}
		if len(lines) < 2 {
			t.Errorf("%.20s shows no plans", condition)
		}
	}
}

func TestLongListsFailAsShortOnes(t *testing.T) {
	conn, reference := placeWarehouse(t, server.Config{}).Connect(t), pgtest.Connect(t, routertest.Reference(t, warehouse))
	rows := series("(%d, 1)", 7000, 500)
	for end, code := range map[string]string{" RETURNING missing": pgerrcode.UndefinedColumn, ", (1, true)": pgerrcode.DatatypeMismatch} {
		sql := "INSERT INTO big VALUES " + rows + end
		if got, want := pgtest.Fails(t, conn, sql, code), pgtest.Fails(t, reference, sql, code); got.Position != want.Position {
			t.Errorf("%s is at %d, want %d", got.Message, got.Position, want.Position)
		}
	}
	pgtest.Fails(t, conn, "SELECT FROM big WHERE id IN ("+series("'%d'", 1, 500)+", '3000000000')", pgerrcode.NumericValueOutOfRange)
	pgtest.Fails(t, conn, "INSERT INTO big VALUES "+series("(%d, '1')", 7000, 500)+", (8000, 'x')", pgerrcode.InvalidTextRepresentation)
	pgtest.Fails(t, conn, "SELECT id IN ("+series("%d", 1, 500)+") FROM big GROUP BY id IN ("+series("%d", 1, 501)+")", pgerrcode.GroupingError)
	pgtest.Exec(t, conn, "INSERT INTO big VALUES "+rows)
	pgtest.Want(t, conn, "SELECT count(*), sum(id) FROM big WHERE id > 6000", "500|3624750")
}

func TestANewStatementSeesDDLThatBypassedTheRouter(t *testing.T) {
	r := placeWarehouse(t, server.Config{})
	conn, home := r.Connect(t), pgtest.Connect(t, r.Home.URL)
	for i := range 5 {
		// A binder that did not know the new column would take kind for the outer table's.
		const query = "SELECT (SELECT max(kind) FROM local) AS c%d FROM big WHERE id = 7"
		pgtest.Exec(t, home, "ALTER TABLE local ADD kind integer DEFAULT 42")
		pgtest.Want(t, conn, fmt.Sprintf(query, i), "42")
		pgtest.Exec(t, home, "ALTER TABLE local DROP kind")
		pgtest.Want(t, conn, fmt.Sprintf("SELECT (SELECT kind FROM local LIMIT 1) AS c%d FROM big WHERE id = 7", i), "7")
	}
}

func TestAJoinShipsInABlockAndSeesEachCommitWhole(t *testing.T) {
	r := placeWarehouse(t, server.Config{})
	conn := r.Connect(t)
	const join = "SELECT big.amount FROM apart JOIN big ON big.id = big_id WHERE apart.id IN (1, 2, 3) ORDER BY 1"
	pgtest.Exec(t, conn, "BEGIN; UPDATE apart SET big_id = 5 WHERE id = 2")
	pgtest.Want(t, conn, join, "21", "35", "63")
	for _, sent := range routing(t, conn, ", ANALYZE", join).Traffic {
		if sent.Rows > 9 {
			t.Errorf("%s sent %d rows", sent.Database, sent.Rows)
		}
	}
	pgtest.Exec(t, conn, "ROLLBACK; UPDATE big SET kind = -1 WHERE id IN (3, 6, 9)")

	// Each commit points a row of apart at another row of big, and moves the mark there.
	var writer errgroup.Group
	done := make(chan struct{})
	writer.Go(func() error {
		defer close(done)
		var moves []string
		for from, to := 3, 100; to < 200; from, to = to, to+1 {
			moves = append(moves, fmt.Sprintf(`UPDATE big SET kind = 0 WHERE id = %d; UPDATE big SET kind = -1 WHERE id = %d;
				UPDATE apart SET big_id = %[2]d WHERE id = 1`, from, to))
		}
		return fixtures.Exec(t.Context(), r.URL, moves...)
	})
	pgtest.Exec(t, conn, "BEGIN")
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		pgtest.Want(t, conn, "SELECT kind FROM apart JOIN big ON big.id = big_id WHERE apart.id IN (1, 2, 3)", "-1", "-1", "-1")
	}
	pgtest.Must(t, writer.Wait())
}
