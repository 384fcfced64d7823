package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// pushFirstRows has each target send only the rows that LIMIT and DISTINCT ON could keep,
// of a gather that stands for all of a level's FROM and WHERE.
func (sp *spreader) pushFirstRows(g *Gather) {
	q := g.Level
	order, ok := sp.pushableOrder(q)
	cut := sp.hasConstantLimit(q) && q.Select.DistinctClause == nil
	if !ok || q.Aggregates || q.DistinctOn == nil && !cut {
		return
	}
	order, distinct := sp.distinctPrefix(order, q.DistinctOn)
	exprs := make([]*pg.Node, len(order))
	for i, key := range order {
		exprs[i] = key.Expr
	}
	if distinct == 0 && q.DistinctOn != nil || sp.Statement.Inspect(exprs...).Queries != nil || !sp.runsAlong(g, exprs) {
		return
	}
	g.Order, g.DistinctOn = order, distinct
	if sp.hasConstantLimit(q) {
		g.Limit = sp.addLimit(q)
	}
}

// pushableOrder returns a level's ORDER BY, and whether the rows that come late in it have no bearing on the others.
func (pl *placer) pushableOrder(q *parser.Query) ([]SortKey, bool) {
	order, orderable := pl.sortKeys(q)
	returnsSets := slices.ContainsFunc(pl.Statement.Inspect(q.Select.TargetList...).Calls, (*parser.Call).ReturnsSet)
	return order, orderable && q.Partitions == nil && !returnsSets
}

// hasConstantLimit reports whether a level gives at most a number of rows that is known before it runs.
func (an *analysis) hasConstantLimit(q *parser.Query) bool {
	return q.Select.LimitCount != nil && an.limitIsConstant(q)
}

// distinctPrefix returns an order that begins with the keys of DISTINCT ON, and how many of its keys those are.
// That is zero if there is no such order.
func (pl *placer) distinctPrefix(order []SortKey, distinct []*pg.Node) (_ []SortKey, keys int) {
	if slices.ContainsFunc(distinct, func(n *pg.Node) bool { return n == nil || n.GetRowExpr() != nil || !pl.repeatable(n) }) {
		return order, 0
	}
	for keys < len(order) && slices.ContainsFunc(distinct, func(n *pg.Node) bool { return pl.Statement.Same(n, order[keys].Expr) }) {
		keys++
	}
	for _, n := range distinct {
		switch {
		case slices.ContainsFunc(order[:keys], func(key SortKey) bool { return pl.Statement.Same(n, key.Expr) }):
		case keys < len(order):
			return order, 0
		default:
			order, keys = append(order, SortKey{Expr: n}), keys+1
		}
	}
	return order, keys
}

// pushFirstGroups has each target send only its first groups, and those that tie with the last, if they are ordered by their keys.
// A group that any target leaves out then comes after enough others, so home drops what it has of it.
func (sp *spreader) pushFirstGroups(g *Gather) {
	q := g.Level
	order, ok := sp.pushableOrder(q)
	if !ok || !sp.hasConstantLimit(q) || len(g.Grouping.Keys) == 0 || !groupsAreRows(q) {
		return
	}
	if order == nil && g.Grouping.Aggregates != nil { // the targets would each choose other groups
		return
	}
	if slices.ContainsFunc(q.Outputs, func(o parser.Output) bool { return sp.mayFailOnPart(o.Expr) }) {
		return
	}
	for i, key := range order {
		j := slices.IndexFunc(g.Grouping.Keys, func(c *Carried) bool { return sp.Statement.Same(c.Expr, key.Expr) })
		if j < 0 || sp.Statement.Inspect(key.Expr).Queries != nil {
			return
		}
		order[i].Expr = g.Grouping.Keys[j].Expr
	}
	g.Order, g.Limit = order, sp.addLimit(q)
	g.Limit.WithTies = order != nil
}

// groupsAreRows reports whether each group that the targets make is one row of a level's result.
func groupsAreRows(q *parser.Query) bool {
	distinct := func(call *parser.Call) bool { return call.Node.GetFuncCall().GetAggDistinct() }
	return !q.GroupingSets && q.Select.HavingClause == nil && (!q.Aggregates || q.Select.DistinctClause == nil) &&
		!slices.ContainsFunc(q.Calls, distinct)
}

// mayFailOnPart reports whether an output computes with an aggregate, as 1 / sum(x) does, and so could fail for a part of a group.
func (an *analysis) mayFailOnPart(n *pg.Node) bool {
	call, args := an.Statement.Call(n), n.GetCoalesceExpr().GetArgs()
	switch {
	case call != nil && call.Aggregate():
		return false
	case call != nil && call.Name == "round()" && !call.UserDefined():
		args = n.GetFuncCall().Args
	case args == nil:
		return slices.ContainsFunc(an.Statement.Inspect(n).Calls, (*parser.Call).Aggregate)
	}
	return slices.ContainsFunc(args, an.mayFailOnPart)
}
