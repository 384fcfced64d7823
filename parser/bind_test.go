package parser

import (
	"fmt"
	"strings"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
)

// twoTables has a (id, x) and b (id, y).
type twoTables struct{}

func (twoTables) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	entries := make([]catalog.Entry, len(keys))
	for i, key := range keys {
		if second := map[string]string{"a": "x", "b": "y"}[key.Name]; second != "" && key.Kind == catalog.RelationName {
			entries[i].Relation = &catalog.Relation{
				Name:    mapping.Name{Schema: "public", Object: key.Name},
				Columns: []catalog.Column{{Name: "id", Deterministic: true}, {Name: second}},
			}
		}
	}
	return entries, nil
}

func TestBindFindsWhatEachReferenceMeans(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT x, y FROM a, b":                                  "a.x b.y",
		"SELECT id FROM a JOIN b USING (id)":                     "a.id",
		"SELECT id FROM a RIGHT JOIN b USING (id)":               "b.id",
		"SELECT (SELECT id + x FROM b) FROM a":                   "b.id a.x",
		"SELECT n FROM a c (m, n)":                               "c.n",
		"SELECT a, xmin FROM a":                                  "row system",
		"WITH a AS (SELECT 1 AS z) SELECT z FROM a":              "a.z",
		"SELECT FROM a, LATERAL (SELECT x) s":                    "a.x",
		"SELECT (SELECT x FROM f()) FROM a":                      "unknown",
		"UPDATE a SET x = y FROM b WHERE a.id = b.id":            "b.y a.id b.id",
		"INSERT INTO a VALUES (1) ON CONFLICT DO UPDATE SET x=x": "a.x",
	} {
		var shape Shape
		tree, err := ParseQuery(sql)
		if err != nil {
			t.Fatal(err)
		}
		statement, err := Bind(tree, tree, &shape, twoTables{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		WalkNodes(tree, func(n *pg.Node) bool {
			if c, ok := statement.Column(n); ok {
				got = append(got, fmt.Sprintf("%s.%s", c.Source.Alias, c.Source.Columns[c.Index].Name))
			} else if ref := statement.Ref(n); ref != nil {
				got = append(got, map[RefKind]string{UnknownRef: "unknown", SystemOf: "system", WholeRow: "row"}[ref.Kind])
			}
			return true
		})
		if got := strings.Join(got, " "); got != want {
			t.Errorf("%s\ngave %s, want %s", sql, got, want)
		}
	}
}
