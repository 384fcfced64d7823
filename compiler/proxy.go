package compiler

import (
	"encoding/binary"
	"fmt"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/wire"
)

// stageCalls takes the calls of PL/Proxy functions out of a statement.
func (c *compilation) stageCalls(statement *parser.Statement) (_ *parser.Statement, err error) {
	c.stages = nil
	if !stage.Wanted(statement) {
		return statement, nil
	}
	statement, c.stages, err = stage.Calls(statement, c.description.Params, stager{c, map[uint32]*plproxy.Function{}})
	return statement, err
}

// A stager answers the questions of package stage.
type stager struct {
	*compilation
	functions map[uint32]*plproxy.Function
}

func (s stager) Bind(tree *pg.Node) (*parser.Statement, error) { return s.rebind(tree) }

func (s stager) Columns(query *pg.Node) ([]wire.Column, error) {
	text, err := parser.Deparse(query)
	if err != nil {
		return nil, err
	}
	sql, err := s.sample(parser.NewTemplate(text))
	if err != nil {
		return nil, err
	}
	d, err := s.Home.Describe(sql, s.description.Params)
	for i, column := range d.Columns {
		d.Columns[i].Name = string(s.Shape.Charset.Decode([]byte(column.Name)))
	}
	return d.Columns, err
}

// ask returns the value of an expression, in its binary format.
func (s stager) ask(format string, args ...any) ([]byte, error) {
	row, err := s.Home.Probe(fmt.Appendf([]byte("SELECT "), format, args...), nil)
	if err != nil {
		return nil, err
	}
	return row[0], nil
}

// utf8Literal returns the SQL for a string of UTF-8, whatever the client's encoding.
func utf8Literal(text string) string {
	return fmt.Sprintf("pg_catalog.convert_from(pg_catalog.decode('%x', 'hex'), 'UTF8')", text)
}

func (s stager) Function(oid uint32) (*plproxy.Function, error) {
	if f := s.functions[oid]; f != nil {
		return f, nil
	}
	document, err := s.ask("shunt.plproxy_definition(%d)", oid)
	if err != nil {
		return nil, err
	}
	f, err := plproxy.Read(document)
	if err == nil {
		err = s.loadAccessChecks(f)
	}
	if err != nil {
		return nil, err
	}
	s.functions[oid] = f
	return f, nil
}

func (s stager) Overload(candidates, types []uint32, names []string) (uint32, error) {
	list := func(oids []uint32) string {
		return quote.Literal("{" + strings.Trim(strings.ReplaceAll(fmt.Sprint(oids), " ", ","), "[]") + "}")
	}
	for i, name := range names {
		names[i] = utf8Literal(name)
	}
	oid, err := s.ask("shunt.plproxy_overload(%s, %s, ARRAY[%s]::pg_catalog.text[])",
		list(candidates), list(types), strings.Join(names, ", "))
	if oid == nil {
		return 0, err
	}
	return binary.BigEndian.Uint32(oid), nil
}

func (s stager) Type(oid uint32) (t plproxy.Type, err error) {
	err = s.askJSON(&t, "shunt.plproxy_type(%d)", oid)
	return t, err
}
