package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// pushFirstRows has each target send only the rows that LIMIT and DISTINCT ON could keep,
// of a gather that stands for all of a level's FROM and WHERE.
func (p *planner) pushFirstRows(g *Gather) {
	q := g.Level
	order, ok := p.pushableOrder(q)
	if !ok || q.Aggregates || q.Select.DistinctClause != nil && q.DistinctOn == nil || q.DistinctOn == nil && !p.cut(q) {
		return
	}
	order, distinct := p.distinctPrefix(order, q.DistinctOn)
	exprs := make([]*pg.Node, len(order))
	for i, key := range order {
		exprs[i] = key.Expr
	}
	if distinct == 0 && q.DistinctOn != nil || p.Statement.Inspect(exprs...).Queries != nil || !p.runsAlong(g, exprs) {
		return
	}
	if g.Order, g.DistinctOn = order, distinct; p.cut(q) {
		g.Limit = p.limit(q)
	}
}

// pushableOrder returns a level's ORDER BY, and whether the rows that come late in it have no bearing on the others.
func (p *planner) pushableOrder(q *parser.Query) ([]SortKey, bool) {
	order, orderable := p.order(q)
	return order, orderable && q.Partitions == nil && !slices.ContainsFunc(p.Statement.Inspect(q.Select.TargetList...).Calls, returnsSet)
}

// cut reports whether a level gives at most a number of rows that is known before it runs.
func (p *planner) cut(q *parser.Query) bool { return q.Select.LimitCount != nil && p.limitable(q) }

// distinctPrefix returns an order that begins with the keys of DISTINCT ON, and how many of its keys those are. That is zero if there is none.
func (p *planner) distinctPrefix(order []SortKey, distinct []*pg.Node) (_ []SortKey, keys int) {
	if slices.ContainsFunc(distinct, func(n *pg.Node) bool { return n == nil || n.GetRowExpr() != nil || !p.repeatable(n) }) {
		return order, 0
	}
	for keys < len(order) && slices.ContainsFunc(distinct, func(n *pg.Node) bool { return p.Statement.Same(n, order[keys].Expr) }) {
		keys++
	}
	for _, n := range distinct {
		switch {
		case slices.ContainsFunc(order[:keys], func(key SortKey) bool { return p.Statement.Same(n, key.Expr) }):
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
func (p *planner) pushFirstGroups(g *Gather) {
	q := g.Level
	order, ok := p.pushableOrder(q)
	if !ok || !p.cut(q) || len(g.Grouping.Keys) == 0 || q.GroupingSets || q.Select.HavingClause != nil ||
		q.Aggregates && q.Select.DistinctClause != nil || order == nil && g.Grouping.Aggregates != nil ||
		slices.ContainsFunc(q.Calls, func(call *parser.Call) bool { return call.Node.GetFuncCall().GetAggDistinct() }) ||
		slices.ContainsFunc(q.Outputs, func(o parser.Output) bool { return p.mayFailOnPart(o.Expr) }) {
		return
	}
	for i, key := range order {
		j := slices.IndexFunc(g.Grouping.Keys, func(c *Carried) bool { return p.Statement.Same(c.Expr, key.Expr) })
		if j < 0 || p.Statement.Inspect(key.Expr).Queries != nil {
			return
		}
		order[i].Expr = g.Grouping.Keys[j].Expr
	}
	g.Order, g.Limit = order, p.limit(q)
	g.Limit.WithTies = order != nil
}

// mayFailOnPart reports whether an output computes with an aggregate, as 1 / sum(x) does, and so could fail for a part of a group.
func (p *planner) mayFailOnPart(n *pg.Node) bool {
	aggregate := func(call *parser.Call) bool { return call.Any((*catalog.Overload).Aggregate) }
	call, args := p.Statement.Call(n), n.GetCoalesceExpr().GetArgs()
	switch {
	case call != nil && aggregate(call):
		return false
	case call != nil && call.Name == "round()" && !call.Any(func(o *catalog.Overload) bool { return !o.BuiltIn() }):
		args = n.GetFuncCall().Args
	case args == nil:
		return slices.ContainsFunc(p.Statement.Inspect(n).Calls, aggregate)
	}
	return slices.ContainsFunc(args, p.mayFailOnPart)
}
