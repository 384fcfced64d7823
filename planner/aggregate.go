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
	*planner
	*Grouping
	gather *Gather
	// pushed holds the expressions that leave home.
	pushed []*pg.Node
	failed bool
}

// pushGrouping has the targets aggregate, or remove duplicates from, a gather that stands for all of a
// level's FROM. It returns all that then leaves home, or nil if they cannot.
// The conditions that stay at home must each compare the gathered rows with an outer level's.
func (p *planner) pushGrouping(g *Gather, staying []*pg.Node) *region {
	q, s := g.Level, g.Level.Select
	gr := &grouper{planner: p, Grouping: &Grouping{}, gather: g}
	var outputs []*pg.Node
	for _, output := range q.Outputs {
		if !p.idle[p.Statement.Ref(output.Expr)] {
			outputs = append(outputs, output.Expr)
		}
	}
	switch {
	case q.InnerAggregates, q.JSONAggregates, slices.ContainsFunc(g.Items, locks):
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
		inner, _ := p.correlation(condition, q)
		gr.use(gr.key(inner), inner)
	}
	repeated := func(sub *parser.Query) bool { return sub.Repeated } // and so perhaps needed at home too
	if gr.failed || slices.ContainsFunc(p.Statement.Inspect(gr.pushed...).Queries, repeated) || !p.runsAlong(g, gr.pushed) {
		return nil
	}
	g.Grouping = gr.Grouping
	return p.itemsRegion(q, g.Items, slices.Concat(g.Filters, gr.pushed))
}

// onlyPresenceCounts reports whether it makes no difference how often a level gives each of its rows.
func onlyPresenceCounts(q *parser.Query) bool {
	return !limited(q) && q.Select.SortClause == nil && slices.Contains(
		[]pg.SubLinkType{pg.SubLinkType_EXISTS_SUBLINK, pg.SubLinkType_ANY_SUBLINK, pg.SubLinkType_ALL_SUBLINK}, q.SubLink.GetSubLinkType())
}

// correlation returns the sides of a comparison between an expression of level q and one of the levels around it, or nils.
func (p *planner) correlation(condition *pg.Node, q *parser.Query) (inner, outer *pg.Node) {
	e := condition.GetAExpr()
	if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || e.Lexpr == nil || e.Lexpr.GetRowExpr() != nil || !p.repeatable(condition) ||
		!slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, operator(e.Name)) || p.Statement.Inspect(condition).Queries != nil {
		return nil, nil
	}
	only := func(n *pg.Node, here bool) bool {
		return !slices.ContainsFunc(p.Statement.Inspect(n).Refs, func(ref *parser.Ref) bool { return ref.Level == nil || (ref.Level == q) != here })
	}
	for inner, outer := range fieldPairs(e.Lexpr, e.Rexpr) {
		if only(inner, true) && only(outer, false) {
			return inner, outer
		}
	}
	return nil, nil
}

func locks(item *parser.Source) bool {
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
	gr.Keys, gr.pushed = append(gr.Keys, &Carried{Name: gr.freshName("key"), Expr: expr, column: column}), append(gr.pushed, expr)
	return gr.Keys[len(gr.Keys)-1]
}

func (gr *grouper) use(key *Carried, n *pg.Node) {
	if key != nil && !slices.ContainsFunc(key.Uses, func(u Use) bool { return u.Node == n }) {
		key.Uses, gr.pushed = append(key.Uses, Use{Node: n, Level: gr.gather.Level}), append(gr.pushed, n)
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
	if f == nil || call == nil || f.Over != nil || !call.Any((*catalog.Overload).Aggregate) {
		return true
	}
	name, splits := splittable(call)
	switch anchor := gr.gather.Anchor; {
	case !gr.repeatable(n): // an argument may feed several parts
		gr.failed = true
	case splits && (!f.AggDistinct || name == "min" || name == "max"),
		splits && name == "count" && !gr.gather.Level.GroupingSets && gr.onlyDistinct(n) &&
			(anchor == nil || gr.tellsTargetsApart(f.Args[0], gr.gather.Level, anchor)):
		gr.split(n)
	case f.AggDistinct: // home aggregates the distinct values themselves
		inputs := slices.Clone(f.Args)
		for _, by := range f.AggOrder {
			inputs = append(inputs, by.GetSortBy().Node)
		}
		if f.AggFilter != nil {
			inputs = append(inputs, f.AggFilter)
		}
		for _, input := range inputs {
			for _, field := range fields(input) {
				gr.use(gr.key(field), field)
			}
		}
	default:
		gr.failed = true
	}
	return false
}

// splittable returns an aggregate's name, and whether it is one of twoStage.
func splittable(call *parser.Call) (string, bool) {
	_, name := parser.SplitName(call.Node.GetFuncCall().Funcname)
	return name, slices.Contains(twoStage, name) && !call.Any(func(o *catalog.Overload) bool { return !o.BuiltIn() && o.ArgumentTypes == nil })
}

func (gr *grouper) split(n *pg.Node) {
	i := slices.IndexFunc(gr.Aggregates, func(calls []*pg.Node) bool { return gr.Statement.Same(calls[0], n) })
	if i < 0 {
		i, gr.Aggregates = len(gr.Aggregates), append(gr.Aggregates, nil)
	}
	gr.Aggregates[i], gr.pushed = append(gr.Aggregates[i], n), append(gr.pushed, n)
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
