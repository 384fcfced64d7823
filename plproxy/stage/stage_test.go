package stage_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// TestCalls shows what staging makes of each statement. The tests in e2e check such statements' rows against PL/Proxy.
func TestCalls(t *testing.T) {
	pgtest.Golden(t, "testdata/*.txt", func(sql string) string {
		h := &home{}
		pgtest.Must(t, h.shape.Scan([]byte(sql), true))
		trees, err := parser.Parse(&h.shape)
		pgtest.Must(t, err)
		statement, err := h.Bind(trees[0])
		pgtest.Must(t, err)
		statement, stages, err := stage.Calls(statement, []uint32{pgtype.Int4OID}, h)
		if err != nil {
			return sqlerr.From(err).Code + ": " + sqlerr.From(err).Message
		}
		staged, err := parser.Deparse(statement.Tree)
		pgtest.Must(t, err)
		lines := []string{strings.ReplaceAll(staged, "pg_catalog.", "")}
		for _, s := range stages {
			lines = append(lines, fmt.Sprintf("%s: calls %d, single %t, outputs %v", s.Alias, len(s.Calls), s.Single, s.Outputs))
		}
		return strings.Join(lines, "\n")
	})
}

// home has a table t (id, n), the aggregate sum, and the PL/Proxy function f(integer) RETURNS integer.
type home struct{ shape parser.Shape }

func (h *home) Bind(tree *pg.Node) (*parser.Statement, error) {
	return parser.Bind(tree, tree, &h.shape, h, func(*catalog.Relation) bool { return false })
}

func (*home) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	known := map[string]catalog.Entry{
		"t": {Relation: &catalog.Relation{
			Name: mapping.Name{Schema: "public", Object: "t"}, Columns: []catalog.Column{{Name: "id", PrimaryKey: true}, {Name: "n"}},
		}},
		"f":   {Overloads: []catalog.Overload{{OID: 1, Identity: "f", Proxy: true, Volatility: "v", MaxArgs: 1}}},
		"sum": {Overloads: []catalog.Overload{{OID: 2, Kind: "a", MaxArgs: 1}}},
	}
	entries := make([]catalog.Entry, len(keys))
	for i, key := range keys {
		entries[i] = known[key.Name]
	}
	return entries, nil
}

func (*home) Function(uint32) (*plproxy.Function, error) {
	const integer = `{"oid": 23, "sql": "pg_catalog.int4"}`
	return plproxy.Read([]byte(`{"name": "f", "source": "CLUSTER 'c';", "volatile": true, "executable": true,
		"arguments": [` + integer + `], "result": ` + integer + `}`))
}

func (*home) Columns(*pg.Node) ([]wire.Column, error) {
	return []wire.Column{{Name: "f", Type: pgtype.Int4OID}}, nil
}

func (*home) Overload(_, _ []uint32, _ []string) (uint32, error) { return 0, errors.ErrUnsupported }

func (*home) Type(uint32) (plproxy.Type, error) { return plproxy.Type{}, errors.ErrUnsupported }
