// Package rewrite turns a plan into SQL: what each database runs, and what finishes the statement.
//
// Gathered rows come back into the statement as array parameters, one for each column, numbered after
// the client's own. The router infers no types: it asks a Typer, and does no other I/O.
//
// A plan names the parts of its statement by pointers into the tree, so New edits that tree rather than a copy.
// It takes the gathers in order: it writes each one's SQL from the tree as it then stands, and puts a stand-in for
// the rows in that part's place. What is left is the final query. Once New has returned, nothing changes the tree.
package rewrite

import (
	"slices"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Typer gives the types of some columns of a FROM item, whose parameters have the given types.
type Typer interface {
	Types(from *parser.Template, columns []string, params []uint32) ([]catalog.Type, error)
}

// A rewriter keeps its first error and carries on with placeholders, which are never used.
type rewriter struct {
	*Script
	plan  *planner.Plan
	typer Typer
	// standIns holds the FROM items that stand for the gathered items of each cluster so far.
	standIns map[*planner.Cluster][]*pg.Node
	// arrays holds the parameter of each gathered column so far.
	arrays map[*planner.Carried]Array
	// setOperation holds what setOperationTypes has returned.
	setOperation map[*parser.Query][]catalog.Type
	err          error
}

// New writes the SQL of a plan whose client's parameters have the given types. It can be called once for a plan.
// If the tree is not what the client's text says even at home, restated is true.
func New(plan *planner.Plan, params []uint32, typer Typer, restated bool) (*Script, error) {
	r := &rewriter{
		Script:       &Script{Params: slices.Clone(params)},
		plan:         plan,
		typer:        typer,
		standIns:     map[*planner.Cluster][]*pg.Node{},
		arrays:       map[*planner.Carried]Array{},
		setOperation: map[*parser.Query][]catalog.Type{},
	}
	r.replaceClock()
	switch {
	case restated:
		r.Reworded = mapping.Everywhere
	case plan.Statement.Reworded || plan.Computed != nil:
		r.Reworded = mapping.Everywhere.Without(mapping.Home)
	}
	r.Relay = r.relay()
	r.compute()
	if plan.Spread != nil {
		r.spread(plan.Spread)
	}
	return r.Script, r.err
}

// relay returns the whole statement as the tree now has it, or nil if no execution can need that.
func (r *rewriter) relay() Lazy {
	script, tree, spread := r.Script, r.plan.Statement.Tree, r.plan.Spread
	switch {
	case r.plan.Whole.Empty() || r.Reworded.Empty() && !r.Clock:
		return nil
	case spread != nil && spread.Route.Write != nil && spread.Gathers == nil: // each target gets the statement as it is
		return func() (*parser.Template, error) { return script.Final, nil }
	case spread != nil: // spreading is about to change it
		tree = proto.CloneOf(tree)
	}
	return sync.OnceValues(func() (*parser.Template, error) { return wholeTemplate(tree) })
}

// spread writes the steps and the final query.
func (r *rewriter) spread(spread *planner.Spread) {
	r.spellLocks()
	for q, positions := range spread.UnusedOutputs {
		for _, i := range positions {
			q.Outputs[i].Expr = r.expr("NULL")
		}
		q.SpellOutputs()
	}
	for _, g := range spread.Gathers {
		if r.err == nil {
			r.gather(g)
		}
	}
	root := r.plan.Statement.Root
	if spread.Route.Anchor != nil && spread.Route.Write == nil {
		r.merge(root, spread)
	}
	values := r.takeValues(root, spread.Route)
	r.Final, r.Rows = withValues(r.deparseFor(spread.Route, r.plan.Statement.Tree), values)
	r.schedule(spread.Route)
	r.checkShipped(r.Final, spread.Route)
	for _, step := range r.Steps {
		r.checkShipped(step.Packed, step.Route)
	}
}

// checkShipped fails if a query reads gathered values of a type that a database on its route lacks.
func (r *rewriter) checkShipped(query *parser.Template, route *planner.Route) {
	for _, step := range r.Steps {
		for _, array := range step.Arrays {
			if slices.Contains(query.Params, array.Param) && !r.plan.HasAll(route, array.needs) {
				r.fail(sqlerr.Unsupported("rows must be sent to a target that lacks a type or a collation of theirs",
					"Create it on that target, or cast the values to a built-in type."))
			}
		}
	}
}

// schedule puts each step in the wave after the last of those whose rows it reads.
func (r *rewriter) schedule(final *planner.Route) {
	sources := map[int]*Step{} // by parameter
	var read []mapping.Set     // by wave
	for _, step := range r.Steps {
		for _, param := range step.Packed.Params {
			if source := sources[param]; source != nil {
				step.Wave, source.Feeds = max(step.Wave, source.Wave+1), true
			}
		}
		for _, array := range step.Arrays {
			sources[array.Param] = step
		}
		if step.Wave == len(read) {
			read = append(read, mapping.Set{})
		}
		read[step.Wave] = read[step.Wave].Union(step.Reads())
	}
	r.Waves = len(read)
	var earlier mapping.Set
	for _, dbs := range append(read, final.Reads()) {
		r.FinalRevisits = !dbs.Intersect(earlier).Empty()
		r.Revisits = r.Revisits || r.FinalRevisits
		earlier = earlier.Union(dbs)
	}
}

func (r *rewriter) lastStep() *Step { return r.Steps[len(r.Steps)-1] }

func (r *rewriter) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *rewriter) deparse(statement *pg.Node) string {
	if r.err != nil {
		return ""
	}
	sql, err := parser.Deparse(statement)
	r.fail(err)
	return sql
}

// expr is parser.Expr.
func (r *rewriter) expr(sql string, args ...*pg.Node) *pg.Node {
	expr, err := parser.Expr(sql, args...)
	if err != nil {
		r.fail(err)
		return parser.Number(0)
	}
	return expr
}

// types asks for the types of some columns of a FROM item.
func (r *rewriter) types(from string, columns []string) []catalog.Type {
	if r.err == nil && len(columns) > 0 {
		types, err := r.typer.Types(parser.NewTemplate(from), columns, r.Params)
		if err == nil {
			return types
		}
		r.fail(err)
	}
	return make([]catalog.Type, len(columns))
}
