package compiler

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/parser"
)

// A typer learns the types and collations of a query's columns from home. The query is joined to nothing, so it never runs.
type typer struct{ *compilation }

func (t typer) Types(from *parser.Template, columns []string, params []uint32) ([]catalog.Type, error) {
	item, err := t.sample(from)
	if err != nil {
		return nil, err
	}
	modifiers, err := t.modifiers(item, columns, params)
	if err != nil {
		return nil, err
	}
	calls := make([]string, len(columns))
	for i, column := range columns {
		calls[i] = fmt.Sprintf("shunt.type_of(s.%s, %d)", column, modifiers[i])
	}
	sql := "SELECT " + strings.Join(calls, ", ") + " FROM (SELECT) one LEFT JOIN " + string(item) + " ON false"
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

// modifiers returns the columns' type modifiers if they will be a new table's. They change no value, and so are otherwise left out.
func (t typer) modifiers(item []byte, columns []string, params []uint32) ([]int32, error) {
	modifiers := slices.Repeat([]int32{-1}, len(columns))
	if !t.createsTable {
		return modifiers, nil
	}
	d, err := t.Home.Describe(fmt.Appendf(nil, "SELECT %s FROM %s", strings.Join(columns, ", "), item), params)
	for i, column := range d.Columns {
		modifiers[i] = int32(column.Modifier)
	}
	return modifiers, err
}

// sample fills a template's holes with values of the right types.
func (c *compilation) sample(t *parser.Template) ([]byte, error) {
	if !t.Fits(c.Shape.Charset) {
		return nil, charset.ErrUntranslatable
	}
	return t.Append(nil, sampleFiller{c.Shape}), nil
}

type sampleFiller struct{ shape *parser.Shape }

func (s sampleFiller) Fill(dst []byte, hole parser.Hole) []byte {
	switch hole.Kind {
	case parser.LiteralHole:
		return append(dst, s.shape.Source(hole.Index)...)
	case parser.LimitHole:
		return append(dst, '1')
	default:
		return append(dst, "NULL"...)
	}
}
