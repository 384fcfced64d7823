package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// groupEarly aggregates one side of a join before the join, if the level's aggregates read only that side.
// Rows that agree in all that the join and the groups need become one, which the join then repeats as often as it would each.
// It returns all that then leaves home, or nil.
func (sp *spreader) groupEarly(g *Gather, r *region) *region {
	q := g.Level
	taken := func(other *Gather) bool { return other.Level == q && other.Grouping != nil }
	if !q.Aggregates || q.InnerAggregates || q.JSONAggregates || slices.ContainsFunc(q.Calls, (*parser.Call).Volatile) ||
		slices.ContainsFunc(g.Items, hasLock) || slices.ContainsFunc(sp.gathers, taken) {
		return nil
	}
	gr := &grouper{spreader: sp, Grouping: &Grouping{}, gather: g}
	for _, call := range q.Calls {
		if f := call.Node.GetFuncCall(); f != nil && f.Over == nil && call.Aggregate() && !gr.splitEarly(call, r) {
			return nil
		}
	}
	if !sp.runsAlong(g, gr.pushed) {
		return nil
	}
	grouped := sp.itemsRegion(q, g.Items, slices.Concat(g.Filters, gr.pushed))
	var keys []*pg.Node
	for _, ref := range q.Refs {
		if grouped.hasRef(ref) || !grouped.provides(ref) || sp.unusedRefs[ref] {
			continue
		}
		if ref.Kind != parser.ColumnOf || !sp.equalMeansIdentical(ref.Column) || sp.dependsOnGroupedKey(ref.Column, ref.Kind) {
			return nil
		}
		if !sp.Statement.HasColumn(keys, ref.Column) {
			keys = append(keys, ref.Node)
			gr.Keys = append(gr.Keys, &Carried{Name: sp.names.Fresh("key"), Expr: ref.Node, column: ref.Column})
		}
	}
	if 2*sp.estimates.groups(keys)+fragmentCost > sp.estimates.gatherRows(g) { // it must at least halve the rows
		return nil
	}
	g.Grouping = gr.Grouping
	return grouped
}

// splitEarly splits an aggregate of the gather's rows, and reports whether the aggregate allows grouping them.
func (gr *grouper) splitEarly(call *parser.Call, r *region) bool {
	f, contents := call.Node.GetFuncCall(), gr.Statement.Inspect(call.Node)
	name, splits := splittable(call)
	foreign := func(ref *parser.Ref) bool { return ref.Level != r.top || !r.provides(ref) }
	own := contents.Queries == nil && !slices.ContainsFunc(contents.Refs, foreign)
	// An outer join's row of NULLs has no partial result, so it must add nothing, as it does to an aggregate of a plain column.
	ofColumn := false
	if len(f.Args) > 0 {
		_, ofColumn = gr.Statement.Column(f.Args[0])
	}
	if splits && own && !f.AggDistinct && (ofColumn || !padded(gr.gather.Items[0], nil)) {
		gr.split(call.Node)
		return true
	}
	return f.AggDistinct || splits && (name == "min" || name == "max") // repeats make no difference to these
}

// equalMeansIdentical reports whether nothing can tell a column's equal values apart, as 1.0 and 1.00 can be.
func (an *analysis) equalMeansIdentical(column parser.Column) bool {
	return slices.ContainsFunc([]datum.Family{datum.Integer, datum.Text, datum.UUID, datum.Date, datum.Timestamp, datum.Timestamptz},
		func(family datum.Family) bool { return an.hasFamily(column, family) })
}
