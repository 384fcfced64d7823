package compiler

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// Home answers questions as the session would be answered. No question leaves a trace or fails the transaction.
type Home interface {
	catalog.Catalog
	// Describe analyses a statement without running it.
	Describe(sql []byte, types []uint32) (wire.Description, error)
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
	// Unicode is true if the client's text is UTF-8, as the names in the catalog's answers are.
	Unicode bool
	// Floor, if set, is why the planner is to apply no rule.
	Floor string
}

// Compile compiles a statement that is not Cached, and keeps the program.
func (c *Compiler) Compile(in Input) (*Program, error) {
	c.compiled.Add(1)
	p, err := (&compilation{Input: in}).program()
	if err != nil {
		return nil, err
	}
	p.Scope = in.Scope
	c.keep(in.Shape, in.Types, p)
	return p, nil
}

type compilation struct {
	Input
	description *wire.Description
}

func (c *compilation) program() (*Program, error) {
	trees, err := parser.Parse(c.Shape)
	switch {
	case err == nil && len(trees) == 0:
		return &Program{Action: &Empty{}}, nil
	case err != nil || len(trees) > 1:
		return c.unparsed(), nil
	case queryIn(trees[0]) != nil:
		return c.query(trees[0])
	}
	return c.utility(trees[0])
}

// unparsed leaves a text to home, which words the error. If home's grammar is newer, the twins' guards keep it safe.
func (c *compilation) unparsed() *Program {
	p := c.opaque(false)
	p.Unparsed = true
	return p
}

func (c *compilation) pinAll() []pin {
	positions := make([]int, len(c.Shape.Literals))
	for i := range positions {
		positions[i] = i
	}
	return c.pin(positions)
}

func (c *compilation) pin(positions []int) (pins []pin) {
	slices.Sort(positions)
	for _, i := range slices.Compact(positions) {
		pins = append(pins, pin{i, string(c.Shape.Source(i))})
	}
	return pins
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

// query plans a statement with every rule. If home finds fault with the SQL that comes of that, it plans it with none.
func (c *compilation) query(tree *pg.Node) (*Program, error) {
	description, err := c.Home.Describe(c.Shape.Text, c.Types)
	if err != nil {
		return nil, err
	}
	c.description = &description
	p, err := c.plan(tree)
	if unsound, ok := errors.AsType[*unsoundError](err); ok && c.Floor == "" {
		trees, _ := parser.Parse(c.Shape) // it parsed before
		c.Floor = "the targets' part could not be written as SQL: " + sqlerr.From(unsound.cause).Message
		p, err = c.plan(trees[0])
	}
	if unsound, ok := errors.AsType[*unsoundError](err); ok {
		return nil, unsound.refusal()
	}
	return p, err
}

func (c *compilation) plan(tree *pg.Node) (*Program, error) {
	pinned := parser.Lift(tree, c.Shape)
	statement, err := parser.Bind(tree, queryIn(tree), c.Shape, sessionViews{c.Home}, func(view *catalog.Relation) bool {
		return view.Name == pgCursors || planner.Expands(c.Layout, view)
	})
	if err != nil {
		return nil, err
	}
	plan, err := planner.New(planner.Input{
		Statement: statement, Layout: c.Layout, Statistics: c.Statistics,
		Floor: c.Floor, OneWave: c.Scope.OneWave, AtHome: into(tree) != nil,
	})
	if err != nil {
		return nil, err
	}
	query := &Query{Plan: plan, Copies: tree.GetCopyStmt() != nil}
	if query.Copies && plan.Spread != nil {
		plan.Spread, plan.Refusal = nil, errCopySpans
	}
	p := &Program{Action: query, Description: c.description, Effects: Effects{Effects: plan.Effects}, pins: c.pin(append(pinned, statement.Pinned...))}
	if plan.Estimated {
		p.expires = time.Now().Add(EstimatesLast)
	}
	if into := into(tree); into != nil {
		p.Effects.Defines, p.Effects.Temporary, p.Effects.Writes, p.Effects.ChangesSession = true, temporary(into.Rel), true, true
	}
	if query.Script, err = rewrite.New(plan, c.description.Params, typer{c}); err == nil && plan.Spread != nil {
		err = c.verify(query.Script)
	}
	if err != nil {
		return nil, &unsoundError{err}
	}
	if slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool { return t.Name == homeCursors }) {
		query.Script.Reworded = mapping.Everywhere
	}
	return p, nil
}

// into returns the table that a statement creates for its query's rows, or nil.
func into(tree *pg.Node) *pg.IntoClause {
	for s := tree.GetSelectStmt(); s != nil; s = s.Larg {
		if s.IntoClause != nil {
			return s.IntoClause
		}
	}
	return tree.GetCreateTableAsStmt().GetInto()
}

// verify has home check that the rewritten statement gives the columns that the client's does.
func (c *compilation) verify(script *rewrite.Script) error {
	sql, err := c.sample(script.Final)
	if err != nil {
		return err
	}
	got, err := c.Home.Describe(sql, script.Params)
	if err != nil {
		return err
	}
	if script.Merge != nil {
		got.Columns = got.Columns[:len(got.Columns)-len(script.Merge.Keys)]
	}
	if !slices.EqualFunc(got.Columns, c.description.Columns, func(a, b wire.Column) bool { return a.Type == b.Type }) {
		return errors.New("its result would have other types")
	}
	return nil
}

// sample fills a template's holes with values of the right types.
func (c *compilation) sample(t *parser.Template) ([]byte, error) {
	if !c.Unicode && !t.ASCII() {
		return nil, ErrEncoding
	}
	return t.Append(nil, sampler{c.Shape}), nil
}

// ErrEncoding refuses to send a name or a definition in UTF-8 to a session in another encoding.
var ErrEncoding = sqlerr.Unsupported("the router cannot rewrite a statement with non-ASCII names in this client encoding",
	"Set client_encoding to UTF8.")

type sampler struct{ shape *parser.Shape }

func (s sampler) Fill(dst []byte, hole parser.Hole) []byte {
	switch hole.Kind {
	case parser.LiteralHole:
		return append(dst, s.shape.Source(hole.Index)...)
	case parser.LimitHole:
		return append(dst, '1')
	default:
		return append(dst, "NULL"...)
	}
}

// An unsoundError says that a plan could not be written as SQL that home accepts.
type unsoundError struct{ cause error }

func (e *unsoundError) Error() string { return e.cause.Error() }

// refusal passes on an error that the client's own statement would have met, and owns up to any other.
func (e *unsoundError) refusal() error {
	if cause, ok := errors.AsType[*pgconn.PgError](e.cause); ok &&
		(!pgerrcode.IsSyntaxErrororAccessRuleViolation(cause.Code) || cause.Code == pgerrcode.InsufficientPrivilege) {
		placeless := *cause
		placeless.Position = 0
		return &placeless
	}
	return sqlerr.Unsupported(fmt.Sprintf("the router cannot split this statement: %s", sqlerr.From(e.cause).Message),
		"Give its tables distinct aliases and list its columns by name, or keep its tables on one target.")
}
