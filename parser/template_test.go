package parser

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
)

type fromShape struct{ *Shape }

func (s fromShape) Fill(dst []byte, hole Hole) []byte { return append(dst, s.Source(hole.Index)...) }

// A tree with its literals lifted, written as SQL and filled again, must parse as the text did.
func TestTemplatesKeepTheMeaning(t *testing.T) {
	for text, pinned := range map[string][]int{
		"SELECT (a OR b) IN (true), (CASE WHEN a THEN b END)[1], (a AND b)::int, (NOT a) IS NULL":     nil,
		"SELECT (a AT TIME ZONE 'utc')::date, (a + 1) AT TIME ZONE (b || 'x'), (a COLLATE \"C\") < b": nil,
		"SELECT -1, (-1)::text, 1 - -1, -1.5 ^ 2, (a = 1) = (b BETWEEN (c OR d) AND e)":               nil,
		"SELECT DATE '2026-01-01', INTERVAL '1' DAY, substring(a FROM 1 FOR 2), trim('x' FROM a)":     nil,
		"SELECT a FROM t ORDER BY 1, a + 2 OFFSET 3 FETCH FIRST 4 ROWS WITH TIES":                     {0},
		"SELECT 'a'::varchar(3), char 'abc', extract('year' FROM a), - -1 FROM t GROUP BY ROLLUP (1)": {1, 2, 3, 4, 5},
		"SELECT nextval('s'), set_config('a.b', 'c', false), '$1'":                                    {0, 1},
	} {
		shape := scan(t, text)
		trees, err := Parse(shape)
		if err != nil {
			t.Fatal(err)
		}
		want := canonical(trees[0])
		if got := Lift(trees[0], shape); !slices.Equal(got, pinned) {
			t.Errorf("%s\npins %v, want %v", text, got, pinned)
		}
		sql, err := Deparse(trees[0])
		if err != nil {
			t.Errorf("%s\n%v", text, err)
			continue
		}
		filled := string(NewTemplate(sql).Append(nil, fromShape{shape}))
		if got, err := ParseQuery(filled); err != nil || !proto.Equal(canonical(got), want) {
			t.Errorf("%s\nbecame %s", text, filled)
		}
	}
}

func TestRowTemplate(t *testing.T) {
	shape, hole := scan(t, "1 2 3"), func(i int) string { return Hole{LiteralHole, i}.String() }
	values, err := ParseQuery("VALUES (" + hole(0) + ", ')'), (f($2), DEFAULT), ($1, " + hole(1) + ")")
	if err != nil {
		t.Fatal(err)
	}
	texts, err := DeparseRows(values.GetSelectStmt().ValuesLists)
	if err != nil {
		t.Fatal(err)
	}
	rows := NewRowTemplate("INSERT INTO t VALUES ("+Hole{Kind: RowsHole}.String()+") RETURNING "+hole(2),
		texts)
	some := rows.With(func(row int) bool { return row != 1 })
	if got := string(some.Append(nil, fromShape{shape})); got != "INSERT INTO t VALUES (1, ')'), ($1, 2) RETURNING 3" || !slices.Equal(some.Params, []int{0}) {
		t.Errorf("got %s with parameters %v", got, some.Params)
	}
}
