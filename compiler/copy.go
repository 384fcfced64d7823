package compiler

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// Copy sends the client's COPY to home.
type Copy struct {
	// Check, if set, is a query that runs first, and fails if the table has become a twin. COPY TO itself ignores the twin's guard.
	Check string
}

// CopyOut writes the rows of a query in one of COPY's formats.
type CopyOut struct {
	Rows Part
	// Sample is a COPY of no rows, by which home checks the options and the columns, and writes the header.
	Sample []byte
	Format copydata.Format
	// Encoding is the file's, if the statement names one.
	Encoding   string
	ForceQuote []bool
}

// A Part is a query that another statement runs.
type Part struct {
	Shape   *parser.Shape
	Program *Program
}

func (*Copy) action()    {}
func (*CopyOut) action() {}

var errServerFile = sqlerr.Unsupported("COPY cannot use a file or a program on the server for rows that are not at home",
	`Use STDIN or STDOUT, as psql's \copy does.`)

func (c *compilation) copy(tree *pg.Node) (p *Program, err error) {
	if tree.GetCopyStmt().Query != nil {
		p, err = c.copyQuery(tree)
	} else {
		p, err = c.copyTable(tree)
	}
	if err == nil {
		p.pins = c.pinAll()
	}
	return p, err
}

func (c *compilation) copyQuery(tree *pg.Node) (*Program, error) {
	rows, err := c.part(c.Shape.CopiedQuery())
	if err != nil {
		return nil, err
	}
	query, planned := rows.Program.Action.(*Query)
	switch d := rows.Program.Description; {
	case !planned || d.Columns == nil || len(d.Params) > 0: // home words the error
		return &Program{Action: &Copy{}}, nil
	case query.Plan.Whole == atHome && query.Plan.Spread == nil:
		return c.query(tree)
	}
	return c.copyOut(tree.GetCopyStmt(), rows)
}

func (c *compilation) copyTable(tree *pg.Node) (*Program, error) {
	s := tree.GetCopyStmt()
	entries, err := c.Home.LookUp([]catalog.Key{{Kind: catalog.RelationName, Schema: s.Relation.Schemaname, Name: s.Relation.Relname}})
	if err != nil {
		return nil, err
	}
	table := entries[0].Relation
	switch {
	case table == nil, hasParameter(s.WhereClause): // home words the error
		return &Program{Action: &Copy{}, Effects: Effects{Effects: planner.Effects{Writes: s.IsFrom}}}, nil
	case s.IsFrom:
		return c.copyIn(tree, entries[0])
	}
	from := " FROM ONLY " + quote.Ident(table.Name.Schema, table.Name.Object)
	switch {
	case table.Kind == "p": // home words the error
		return &Program{Action: &Copy{}}, nil
	case planner.Placed(c.Layout, table.Name) != nil:
	case c.Layout.Relations[table.Name] != nil:
		return nil, sqlerr.Unsupported(fmt.Sprintf("the rows of %s are not at home, and no mapping in force reaches them", table.Name),
			"A SELECT from it says where they are. Enable routing, or map the table again.")
	case table.Kind == "r" && c.Shape.Charset.Has(from):
		return &Program{Action: &Copy{Check: "SELECT" + from + " WHERE false"}}, nil
	default:
		return &Program{Action: &Copy{}}, nil
	}
	stored := storedColumns(table)
	columns := slices.DeleteFunc(copiedColumns(s, table), func(name string) bool { // the sample gives the error
		return !slices.Contains(stored, name)
	})
	rows, err := c.ownPart("SELECT " + identifiers(columns) + from)
	if err != nil {
		return nil, err
	}
	return c.copyOut(s, rows)
}

func (c *compilation) copyOut(s *pg.CopyStmt, rows Part) (*Program, error) {
	if s.Filename != "" || s.IsProgram {
		return nil, errServerFile
	}
	options, err := c.copyOptions(s)
	if err != nil {
		return nil, err
	}
	columns := rows.Program.Description.Columns
	out := &CopyOut{Rows: rows, Sample: bytes.Clone(c.Shape.Text), Format: options.format, Encoding: options.encoding}
	nulls := make([]string, len(columns))
	for i, column := range columns {
		name := string(c.Shape.Charset.Decode([]byte(column.Name)))
		nulls[i] = "NULL AS " + quote.Ident(name)
		first := slices.IndexFunc(columns, func(other wire.Column) bool { return other.Name == column.Name })
		out.ForceQuote = append(out.ForceQuote, options.all("force_quote") || i == first && options.names("force_quote", name))
	}
	if s.Query != nil {
		out.Sample = fmt.Appendf(nil, "COPY (SELECT %s WHERE false) TO STDOUT%s", strings.Join(nulls, ", "), options.sql(nil))
	}
	return &Program{Action: out, Description: &wire.Description{}, Effects: rows.Program.Effects, expires: rows.Program.expires}, nil
}

// part compiles a query of the client's.
func (c *compilation) part(sql []byte) (Part, error) {
	in := c.Input
	var err error
	if in.Shape, err = c.Shape.Sibling(sql); err != nil {
		return Part{}, err
	}
	in.Types = nil
	p, err := compile(in)
	return Part{Shape: in.Shape, Program: p}, err
}

// ownPart compiles a query that the router wrote. Its names come from the catalog, so the client's encoding may lack them.
func (c *compilation) ownPart(sql string) (Part, error) {
	if !c.Shape.Charset.Has(sql) {
		return Part{}, charset.ErrUntranslatable
	}
	return c.part([]byte(sql))
}

func hasParameter(expr *pg.Node) (found bool) {
	parser.WalkNodes(expr, func(n *pg.Node) bool {
		found = found || n.GetParamRef() != nil
		return !found
	})
	return found
}

func storedColumns(table *catalog.Relation) (names []string) {
	for _, column := range table.Columns {
		if !column.Generated {
			names = append(names, column.Name)
		}
	}
	return names
}

// copiedColumns returns the columns that a statement lists, or else those that it implies.
func copiedColumns(s *pg.CopyStmt, table *catalog.Relation) []string {
	if s.Attlist == nil {
		return storedColumns(table)
	}
	return parser.Strings(s.Attlist)
}

func identifiers(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote.Ident(name)
	}
	return strings.Join(quoted, ", ")
}
