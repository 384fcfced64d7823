package compiler

import (
	"encoding/json"
	"strings"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// A typer learns the types and collations of a query's columns from home. The query is joined to nothing, so it never runs.
type typer struct{ *compilation }

func (t typer) Types(from *parser.Template, columns []string, params []uint32) ([]catalog.Type, error) {
	item, err := t.sample(from)
	if err != nil {
		return nil, err
	}
	sql := "SELECT shunt.type_of(s." + strings.Join(columns, "), shunt.type_of(s.") + ") FROM (SELECT) one LEFT JOIN " + string(item) + " ON false"
	row, err := t.Home.Probe([]byte(sql), params)
	if err != nil {
		return nil, err
	}
	types := make([]catalog.Type, len(row))
	for i, document := range row {
		if err := json.Unmarshal(document, &types[i]); err != nil {
			return nil, err
		}
	}
	return types, nil
}
