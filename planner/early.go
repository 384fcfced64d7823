package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// groupEarly aggregates one side of a join before the join, if the level's aggregates read only that side.
// Rows that agree in all that the join and the groups need become one, which the join then repeats as often as it would each.
// It returns all that then leaves home, or nil.
func (p *planner) groupEarly(g *Gather, r *region) *region {
	q := g.Level
	taken := func(other *Gather) bool { return other.Level == q && other.Grouping != nil }
	if !q.Aggregates || q.InnerAggregates || q.JSONAggregates || slices.ContainsFunc(q.Calls, volatile) ||
		slices.ContainsFunc(g.Items, locks) || slices.ContainsFunc(p.gathers, taken) {
		return nil
	}
	gr := &grouper{planner: p, Grouping: &Grouping{}, gather: g}
	for _, call := range q.Calls {
		if f := call.Node.GetFuncCall(); f != nil && f.Over == nil && call.Any((*catalog.Overload).Aggregate) && !gr.splitEarly(call, r) {
			return nil
		}
	}
	if !p.runsAlong(g, gr.pushed) {
		return nil
	}
	grouped := p.itemsRegion(q, g.Items, slices.Concat(g.Filters, gr.pushed))
	var keys []*pg.Node
	for _, ref := range q.Refs {
		if grouped.hasRef(ref) || !grouped.provides(ref) || p.idle[ref] {
			continue
		}
		if ref.Kind != parser.ColumnOf || !p.equalMeansIdentical(ref.Column) || p.dependent(ref.Column, ref.Kind) {
			return nil
		}
		if !p.lists(keys, ref.Column) {
			keys = append(keys, ref.Node)
			gr.Keys = append(gr.Keys, &Carried{Name: p.freshName("key"), Expr: ref.Node, column: ref.Column})
		}
	}
	if 2*p.groups(keys)+fragmentCost > p.gatherRows(g) {
		return nil
	}
	g.Grouping = gr.Grouping
	return grouped
}

// splitEarly splits an aggregate of the gather's rows, and reports whether the aggregate allows grouping them.
func (gr *grouper) splitEarly(call *parser.Call, r *region) bool {
	f, contents := call.Node.GetFuncCall(), gr.Statement.Inspect(call.Node)
	name, splits := splittable(call)
	own := contents.Queries == nil && !slices.ContainsFunc(contents.Refs, func(ref *parser.Ref) bool { return ref.Level != r.top || !r.provides(ref) })
	// A row of NULLs from an outer join has no part, so it must add nothing.
	_, ofColumn := gr.Statement.Column(append(slices.Clip(f.Args), nil)[0])
	if splits && own && !f.AggDistinct && (ofColumn || !padded(gr.gather.Items[0], nil)) {
		gr.split(call.Node)
		return true
	}
	return f.AggDistinct || splits && (name == "min" || name == "max") // repeats make no difference to these
}

// equalMeansIdentical reports whether nothing can tell a column's equal values apart, as 1.0 and 1.00 can be.
func (p *planner) equalMeansIdentical(column parser.Column) bool {
	return slices.ContainsFunc([]datum.Family{datum.Integer, datum.Text, datum.UUID, datum.Date, datum.Timestamp, datum.Timestamptz},
		func(family datum.Family) bool { return p.hasFamily(column, family) })
}
