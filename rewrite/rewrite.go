// Package rewrite turns a plan into SQL: what each database runs, and what finishes the statement.
//
// Gathered rows come back into the statement as array parameters, one for each column, numbered after
// the client's own. The router infers no types: it asks a Typer, and does no other I/O.
package rewrite

import (
	"fmt"
	"slices"
	"strings"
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

// A Lazy is SQL that is written when it is first needed.
type Lazy func() (*parser.Template, error)

// A Script is the SQL of a plan. Sessions share it and never modify it.
type Script struct {
	// Relay is the whole statement, for when the client's text will not do. It is nil if that always does.
	Relay Lazy
	// Clock is true if the statement reads the transaction's clock.
	Clock bool
	// Reworded holds the databases in which the client's text would mean something else.
	Reworded mapping.Set
	// Computed is a query that gives a row for each of the plan's computed values.
	Computed *parser.Template
	values   sync.Map // a Lazy, by the Index of each value that home has had to evaluate

	// Params holds the types of the client's parameters, and then of the steps' arrays.
	Params []uint32
	Steps  []*Step
	// Waves counts the rounds in which the steps run. Revisits is true if a database's tables may be read in more
	// than one round, the final one included, which is right only if all rounds share a snapshot.
	Waves    int
	Revisits bool
	// FinalRevisits is true if the final round is among those that read a database again.
	FinalRevisits bool
	// Final is what runs on the route of the plan's Spread. Merge is set if it has hidden sort keys.
	Final *parser.Template
	// Rows is set if each target is to get only its own rows of Final's VALUES.
	Rows  *parser.RowTemplate
	Merge *Merge
}

// A Step is the SQL of a gather.
type Step struct {
	*planner.Gather
	// Query gives the rows. Packed gives each of them as one binary record, after the step's position,
	// so that a database can run several steps as one UNION ALL, under one snapshot.
	Query, Packed *parser.Template
	Arrays        []Array
	Wave          int
	// Feeds is true if another step reads its rows.
	Feeds bool
	// Rows is to Packed what Script.Rows is to Final.
	Rows *parser.RowTemplate
}

// An Array is a parameter that holds one column of gathered rows.
type Array struct {
	Param   int
	Element uint32 // the type of its values, as home knows it
	needs   []string
}

// A rewriter keeps its first error and carries on with placeholders, which are never used.
type rewriter struct {
	*Script
	plan  *planner.Plan
	typer Typer
	// from holds the gathered items of each cluster so far.
	from map[*planner.Cluster][]*pg.Node
	// carriers holds the array of each carried column so far, and resolved the types of each set operation.
	carriers map[*planner.Carried]Array
	resolved map[*parser.Query][]catalog.Type
	err      error
}

// New writes the SQL of a plan whose client's parameters have the given types. It changes the plan's tree.
// If the tree is not what the client's text says even at home, restated is true.
func New(plan *planner.Plan, params []uint32, typer Typer, restated bool) (*Script, error) {
	r := &rewriter{
		Script: &Script{Params: slices.Clone(params)}, plan: plan, typer: typer,
		from: map[*planner.Cluster][]*pg.Node{}, carriers: map[*planner.Carried]Array{}, resolved: map[*parser.Query][]catalog.Type{},
	}
	r.replaceClock()
	switch {
	case restated:
		r.Reworded = mapping.Everywhere
	case plan.Statement.Reworded || plan.Computed != nil:
		r.Reworded = mapping.Everywhere.Minus(mapping.SetOf(mapping.Home))
	}
	switch tree, spread := plan.Statement.Tree, plan.Spread; {
	case plan.Whole.Empty() || r.Reworded.Empty() && !r.Clock:
	case spread != nil && spread.Route.Write != nil && spread.Gathers == nil: // each target gets the statement as it is
		r.Relay = func() (*parser.Template, error) { return r.Final, nil }
	case spread != nil:
		tree = proto.CloneOf(tree)
		fallthrough
	default:
		r.Relay = sync.OnceValues(func() (*parser.Template, error) { return wholeTemplate(tree) })
	}
	r.compute()
	if plan.Spread != nil {
		r.spread(plan.Spread)
	}
	return r.Script, r.err
}

func (r *rewriter) spread(spread *planner.Spread) {
	r.spellLocks()
	for q, positions := range spread.Idle {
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
	if r.fail(err); err != nil {
		return parser.Number(0)
	}
	return expr
}

// types asks for the types of some columns of a FROM item.
func (r *rewriter) types(from string, columns []string) []catalog.Type {
	if r.err == nil && len(columns) > 0 {
		types, err := r.typer.Types(parser.NewTemplate(from), columns, r.Params)
		if r.fail(err); err == nil {
			return types
		}
	}
	return make([]catalog.Type, len(columns))
}

// Value returns the query by which home evaluates one of the plan's values.
func (s *Script) Value(value *planner.Value) (*parser.Template, error) {
	query, ok := s.values.Load(value.Index)
	if !ok {
		query, _ = s.values.LoadOrStore(value.Index, Lazy(sync.OnceValues(func() (*parser.Template, error) { return valueQuery(value) })))
	}
	return query.(Lazy)()
}

func valueQuery(value *planner.Value) (*parser.Template, error) {
	expr := value.Expr
	if value.TypeName != "" {
		var err error
		if expr, err = parser.Expr("$1::"+value.TypeName, expr); err != nil {
			return nil, err
		}
	}
	return wholeTemplate(parser.Select(&pg.SelectStmt{TargetList: []*pg.Node{parser.Item("", expr)}}))
}

func (r *rewriter) compute() {
	var rows []*pg.Node
	texts := map[planner.Computed]*pg.Node{} // a default is one expression, however many rows it is in
	for _, c := range r.plan.Computed {
		if texts[c] == nil {
			texts[c] = r.expr(exactText("$1::"+c.TypeName, c.TypeName), c.Expr)
		}
		rows = append(rows, pg.MakeListNode([]*pg.Node{texts[c]}))
	}
	if rows != nil {
		values, err := parser.DeparseRows(rows)
		r.fail(err)
		r.Computed = parser.NewTemplate("VALUES " + strings.Join(values, ", "))
	}
}

// exactText returns the SQL for a value as text that reads back the same under any settings.
func exactText(value, typeName string) string {
	if slices.Contains([]string{"smallint", "integer", "bigint", "numeric", "text", "uuid"}, typeName) {
		return value + "::text" // which is much faster
	}
	return "shunt.exact_text(" + value + ")"
}

// replaceClock puts a hole in place of now() and its kin.
func (r *rewriter) replaceClock() {
	calls := slices.DeleteFunc(slices.Clone(r.plan.Statement.Calls), func(call *parser.Call) bool {
		return !call.Is(catalog.Clock) || len(call.Overloads) > 1
	})
	if r.Clock = len(calls) > 0; !r.Clock {
		return
	}
	r.plan.Statement.KeepNames(func() {
		for _, call := range calls {
			sql, f := "$1::pg_catalog.timestamptz", call.Node.GetSqlvalueFunction()
			if to := clockTypes[call.Name]; f != nil && f.Typmod >= 0 {
				sql += fmt.Sprintf("::pg_catalog.%s(%d)", to, f.Typmod)
			} else if f != nil && to != "timestamptz" {
				sql += "::pg_catalog." + to
			}
			call.Node.Node = r.expr(sql, parser.Hole{Kind: parser.ClockHole}.Node()).Node
		}
	})
}

var clockTypes = map[string]string{
	"current_date": "date", "current_time": "timetz", "current_timestamp": "timestamptz",
	"localtime": "time", "localtimestamp": "timestamp",
}

// spellLocks gives each locked table a clause of its own, at its own level, so that the clause can go where it goes.
func (r *rewriter) spellLocks() {
	for _, q := range r.plan.Statement.Queries {
		if q.Select != nil {
			q.Select.LockingClause = locksOn(q.From)
		}
	}
}

func locksOn(items []*parser.Source) (clauses []*pg.Node) {
	for _, item := range items {
		for leaf := range item.Leaves() {
			if leaf.Lock != nil {
				leaf.Lock.LockedRels = []*pg.Node{pg.MakeSimpleRangeVarNode(leaf.Alias, 0)}
				clauses = append(clauses, &pg.Node{Node: &pg.Node_LockingClause{LockingClause: leaf.Lock}})
			}
		}
	}
	return clauses
}
