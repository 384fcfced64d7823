package compiler

import (
	"hash/maphash"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/wire"
)

// Home answers questions as the session would be answered. No question leaves a trace or fails the transaction.
type Home interface {
	catalog.Catalog
	// Describe analyses a statement without running it.
	Describe(sql []byte, types []uint32) (wire.Description, error)
	// Examine is Describe, and in the same trip gives each name a stamp that changes with its meaning, or else "".
	Examine(sql []byte, types []uint32, names []catalog.Key) (wire.Description, []string, error)
	// Probe runs a query that gives one row and reads no table's rows, with all its parameters NULL.
	Probe(sql []byte, types []uint32) ([][]byte, error)
}

// Input is a statement to compile, and its circumstances.
type Input struct {
	Shape *parser.Shape
	// Types holds the parameters' types that the client declared.
	Types      []uint32
	Scope      Scope
	Layout     *mapping.Snapshot
	Home       Home
	Statistics planner.Statistics
	// Floor, if set, is why the planner is to apply no rule.
	Floor string

	nameCache *nameCache
}

// Compile compiles a statement that is not Cached, and keeps the program.
func (c *Compiler) Compile(in Input) (*Program, error) {
	c.compiled.Add(1)
	in.nameCache = &c.nameCache
	p, err := compile(in)
	if err != nil {
		return nil, err
	}
	p.text = maphash.Bytes(textSeed, in.Shape.Text)
	c.keep(in.Shape, in.Types, p)
	return p, nil
}

func compile(in Input) (*Program, error) {
	in.Shape = new(*in.Shape)
	c := &compilation{Input: in}
	// A program outlives its client, and its trees and closures point back to these two.
	// Emptied, they keep nothing of that client alive: not its text, its session or its connections.
	defer func() { *c.Shape, *c = parser.Shape{}, compilation{} }()
	p, err := c.program()
	if err != nil {
		return nil, err
	}
	p.Scope = in.Scope
	return p, nil
}

type compilation struct {
	Input
	// shortText is the text without the bulk of its long lists.
	shortText   []byte
	description *wire.Description
	names       *cachedCatalog
	// pinned holds the positions of the literals on which any plan so far depends. estimated is true if one depends on tables' sizes.
	pinned    []int
	estimated bool
	// restated is true once the tree is no longer what the client's text says.
	restated bool
	// createsTable is true for CREATE TABLE AS and SELECT INTO.
	createsTable bool
	// stages holds the PL/Proxy calls of the tree that was bound last.
	stages []*stage.Stage
}

func (c *compilation) program() (*Program, error) {
	trees, brief, err := parser.ParseBulk(c.Shape)
	c.shortText = brief
	switch parsed := err == nil; {
	case parsed && len(trees) == 0:
		return &Program{Action: &Empty{}}, nil
	case !parsed || len(trees) > 1:
		return c.unparsed(), nil
	case trees[0].GetCopyStmt() != nil:
		return c.copy(trees[0])
	case queryIn(trees[0]) != nil:
		return c.query(trees[0])
	}
	return c.utility(trees[0])
}

// unparsed sends a text that the parser refused to home, which reports the error.
// If home's newer grammar accepts it, the twins' guards still keep it from giving a wrong answer.
func (c *compilation) unparsed() *Program {
	p := c.opaque()
	p.Unparsed = true
	return p
}

// queryIn returns the part of a statement that is planned, or nil if it has none.
func queryIn(tree *pg.Node) *pg.Node {
	switch n := tree.Node.(type) {
	case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt, *pg.Node_CallStmt:
		return tree
	case *pg.Node_CopyStmt:
		return n.CopyStmt.Query
	case *pg.Node_CreateTableAsStmt:
		if create := n.CreateTableAsStmt; create.Objtype == pg.ObjectType_OBJECT_TABLE && create.Query.GetSelectStmt() != nil {
			return create.Query
		}
	}
	return nil
}
