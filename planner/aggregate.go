package planner

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// A Grouping aggregates in two stages. Each target groups its rows by Keys and computes part of each aggregate;
// home groups those rows as the statement says, and combines the parts.
type Grouping struct {
	// Keys holds the expressions of GROUP BY, and the arguments of DISTINCT aggregates.
	Keys []*Carried
	// Aggregates holds the calls to be split in two, each with the others that are written alike.
	Aggregates [][]*pg.Node
}

// twoStage names the built-in aggregates that package rewrite can split.
var twoStage = []string{
	"count", "sum", "avg", "min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor",
	"variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop",
}

// A grouper finds the keys and the aggregates of one level.
type grouper struct {
	*spreader
	*Grouping
	gather *Gather
	// pushed holds the expressions that leave home.
	pushed []*pg.Node
	failed bool
}

// pushGrouping has the targets aggregate, or remove duplicates from, a gather that stands for all of a
// level's FROM. It returns all that then leaves home, or nil if they cannot.
// The conditions that stay at home must each compare the gathered rows with an outer level's.
func (sp *spreader) pushGrouping(g *Gather, staying []*pg.Node) *region {
	q, s := g.Level, g.Level.Select
	gr := &grouper{spreader: sp, Grouping: &Grouping{}, gather: g}
	var outputs []*pg.Node
	for _, output := range q.Outputs {
		if !sp.unusedRefs[sp.Statement.Ref(output.Expr)] {
			outputs = append(outputs, output.Expr)
		}
	}
	switch {
	case q.InnerAggregates, q.JSONAggregates, slices.ContainsFunc(g.Items, hasLock):
		return nil
	case q.Aggregates:
		for _, item := range q.GroupItems {
			gr.key(item.Expr)
		}
	case (s.DistinctClause != nil || onlyPresenceCounts(q)) && q.DistinctOn == nil && q.Partitions == nil:
		for _, expr := range outputs {
			gr.key(expr)
		}
	default:
		return nil
	}
	rest := slices.Concat(outputs, s.WindowClause, s.GroupClause, s.DistinctClause, s.SortClause, []*pg.Node{s.HavingClause})
	grouped := len(gr.Keys)
	for _, n := range rest {
		parser.WalkNodes(n, func(n *pg.Node) bool { return gr.visit(n, gr.Keys[:grouped]) })
	}
	for _, condition := range staying {
		inner, _ := sp.correlation(condition, q)
		gr.use(gr.key(inner), inner)
	}
	repeated := func(sub *parser.Query) bool { return sub.Repeated } // and so perhaps needed at home too
	if gr.failed || slices.ContainsFunc(sp.Statement.Inspect(gr.pushed...).Queries, repeated) || !sp.runsAlong(g, gr.pushed) {
		return nil
	}
	g.Grouping = gr.Grouping
	return sp.itemsRegion(q, g.Items, slices.Concat(g.Filters, gr.pushed))
}

// onlyPresenceCounts reports whether it makes no difference how often a level gives each of its rows.
func onlyPresenceCounts(q *parser.Query) bool {
	switch q.SubLink.GetSubLinkType() {
	case pg.SubLinkType_EXISTS_SUBLINK, pg.SubLinkType_ANY_SUBLINK, pg.SubLinkType_ALL_SUBLINK:
		return !limited(q) && q.Select.SortClause == nil
	default:
		return false
	}
}

func hasLock(item *parser.Source) bool {
	for leaf := range item.Leaves() {
		if leaf.Lock != nil {
			return true
		}
	}
	return false
}

// key returns the key that gives an expression, adding it if need be. A constant needs none.
func (gr *grouper) key(expr *pg.Node) *Carried {
	if expr == nil || !gr.repeatable(expr) {
		gr.failed = true
		return nil
	}
	if contents := gr.Statement.Inspect(expr); contents.Refs == nil && contents.Queries == nil {
		return nil
	}
	if i := slices.IndexFunc(gr.Keys, func(key *Carried) bool { return gr.Statement.Same(key.Expr, expr) }); i >= 0 {
		return gr.Keys[i]
	}
	column, _ := gr.Statement.Column(expr)
	key := &Carried{Name: gr.names.Fresh("key"), Expr: expr, column: column}
	gr.Keys = append(gr.Keys, key)
	gr.pushed = append(gr.pushed, expr)
	return key
}

// use has a key, which may be nil, stand in for an expression.
func (gr *grouper) use(key *Carried, n *pg.Node) {
	if key != nil && !slices.ContainsFunc(key.Uses, func(u Use) bool { return u.Node == n }) {
		key.Uses = append(key.Uses, Use{Node: n, Level: gr.gather.Level})
		gr.pushed = append(gr.pushed, n)
	}
}

// visit finds, in what home evaluates after grouping, the keys and the aggregates.
func (gr *grouper) visit(n *pg.Node, keys []*Carried) (descend bool) {
	if n.GetSelectStmt() != nil { // an inner level can refer only to plain columns, which are carried as such
		return false
	}
	if i := slices.IndexFunc(keys, func(key *Carried) bool { return gr.Statement.Same(key.Expr, n) }); i >= 0 {
		gr.use(keys[i], n)
		return false
	}
	f, call := n.GetFuncCall(), gr.Statement.Call(n)
	if f == nil || call == nil || f.Over != nil || !call.Aggregate() {
		return true
	}
	switch {
	case !gr.repeatable(n): // an argument may feed several parts
		gr.failed = true
	case gr.canSplit(call):
		gr.split(n)
	case f.AggDistinct: // home aggregates the distinct values themselves
		for _, input := range aggregateInputs(f) {
			gr.use(gr.key(input), input)
		}
	default:
		gr.failed = true
	}
	return false
}

// canSplit reports whether the targets' results for an aggregate can be combined into the whole one.
func (gr *grouper) canSplit(call *parser.Call) bool {
	f, q, anchor := call.Node.GetFuncCall(), gr.gather.Level, gr.gather.Anchor
	name, known := splittable(call)
	if !known || !f.AggDistinct || name == "min" || name == "max" {
		return known
	}
	// Counts of distinct values add up only if no value is in two of them.
	return name == "count" && !q.GroupingSets && gr.onlyDistinct(call.Node) && (anchor == nil || gr.tellsTargetsApart(f.Args[0], q, anchor))
}

// aggregateInputs returns all that an aggregate reads of each row, with rows that are written out taken apart.
func aggregateInputs(f *pg.FuncCall) (inputs []*pg.Node) {
	for _, arg := range f.Args {
		inputs = append(inputs, fields(arg)...)
	}
	for _, by := range f.AggOrder {
		inputs = append(inputs, fields(by.GetSortBy().Node)...)
	}
	if f.AggFilter != nil {
		inputs = append(inputs, f.AggFilter)
	}
	return inputs
}

// splittable returns an aggregate's name, and whether it is one of twoStage.
func splittable(call *parser.Call) (string, bool) {
	_, name := parser.SplitName(call.Node.GetFuncCall().Funcname)
	mayBeUsers := call.Any(func(o *catalog.Overload) bool { return !o.BuiltIn() && o.ArgumentTypes == nil })
	return name, slices.Contains(twoStage, name) && !mayBeUsers
}

// split adds an aggregate to those that are computed in two stages.
func (gr *grouper) split(n *pg.Node) {
	i := slices.IndexFunc(gr.Aggregates, func(calls []*pg.Node) bool { return gr.Statement.Same(calls[0], n) })
	if i < 0 {
		i, gr.Aggregates = len(gr.Aggregates), append(gr.Aggregates, nil)
	}
	gr.Aggregates[i] = append(gr.Aggregates[i], n)
	gr.pushed = append(gr.pushed, n)
}

// onlyDistinct reports whether n is its level's only DISTINCT aggregate. Another's keys would count its values twice.
func (gr *grouper) onlyDistinct(n *pg.Node) bool {
	return !slices.ContainsFunc(gr.gather.Level.Calls, func(call *parser.Call) bool {
		return call.Node.GetFuncCall().GetAggDistinct() && !gr.Statement.Same(call.Node, n)
	})
}

// Averages reports whether a two-stage aggregate is a mean or a variance, whose arithmetic depends on its argument's type.
func Averages(name string) bool {
	return name == "avg" || strings.HasPrefix(name, "var") || strings.HasPrefix(name, "stddev")
}
