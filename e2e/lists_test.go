package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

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
	t.Parallel()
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
	t.Parallel()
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
