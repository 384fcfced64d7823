package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// placeSorted places a whole level. If several targets run it, the order and the limit must be applied again.
func (p *planner) placeSorted(q *parser.Query) (*Route, []SortKey, *Limit) {
	if p.Floor != "" {
		p.noteObstacle(p.Floor)
		return nil, nil, nil
	}
	order, orderable := p.order(q)
	whole := func() *region {
		r := p.levelRegion(q)
		r.sorted = orderable && p.limitable(q)
		return r
	}
	route, why := p.place(whole())
	if route == nil && p.ship(whole) {
		route, why = p.place(whole())
	}
	if route == nil || route.Anchor == nil {
		p.noteObstacle(why)
		return route, nil, nil
	}
	return route, order, p.limit(q)
}

func (p *planner) noteObstacle(why string) {
	if p.obstacle == "" {
		p.obstacle = why
	}
}

// order returns a level's ORDER BY, and whether each key can be computed a second time with the same result.
func (p *planner) order(q *parser.Query) ([]SortKey, bool) {
	var keys []SortKey
	for i, expr := range q.OrderBy {
		by := q.Select.SortClause[i].GetSortBy()
		if expr == nil || by.UseOp != nil || q.Unsure || !p.repeatable(expr) {
			return nil, false
		}
		key := sortKey(expr, by)
		for _, field := range fields(expr) {
			if key.Expr = field; field != expr { // rows are ordered by their fields, among which NULL is the greatest
				key.NullsFirst = key.Descending
			}
			keys = append(keys, key)
		}
	}
	return keys, len(q.OrderBy) == len(q.Select.SortClause)
}

func sortKey(expr *pg.Node, by *pg.SortBy) SortKey {
	descending := by.SortbyDir == pg.SortByDir_SORTBY_DESC
	return SortKey{expr, descending,
		by.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST || descending && by.SortbyNulls != pg.SortByNulls_SORTBY_NULLS_LAST}
}

// repeatable reports whether an expression gives one value for each row, and the same each time.
func (p *planner) repeatable(n *pg.Node) bool {
	contents := p.Statement.Inspect(n)
	calls := contents.Calls
	if slices.ContainsFunc(calls, returnsSet) {
		return false
	}
	for _, sub := range contents.Queries {
		calls = append(calls, p.levelRegion(sub).calls...)
	}
	return !slices.ContainsFunc(calls, volatile)
}

// limitable reports whether a level's LIMIT and OFFSET are known before it runs.
func (p *planner) limitable(q *parser.Query) bool {
	return !slices.ContainsFunc([]*pg.Node{q.Select.LimitCount, q.Select.LimitOffset}, func(n *pg.Node) bool {
		return n != nil && !p.constant(n)
	})
}

// limit returns the LIMIT and OFFSET of a level that is limitable, or nil if it has neither.
func (p *planner) limit(q *parser.Query) *Limit {
	if !limited(q) {
		return nil
	}
	count := func(n *pg.Node) *Value {
		if n == nil || n.GetAConst().GetIsnull() {
			return nil
		}
		value := p.value(n, datum.Integer)
		value.Stored, value.TypeName = true, "bigint"
		return value
	}
	limit := &Limit{
		Index: len(p.plan.Limits), Count: count(q.Select.LimitCount), Offset: count(q.Select.LimitOffset),
		WithTies: q.Select.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES,
	}
	p.plan.Limits = append(p.plan.Limits, limit)
	return limit
}

// branchOf returns what the set operations above a level let it leave out, or nil if it is no branch.
// A branch of nothing but UNIONs need give no more rows than the topmost one's LIMIT and OFFSET.
func (p *planner) branchOf(q *parser.Query) *Branch {
	if !isBranch(q) || p.Floor != "" {
		return nil
	}
	b := &Branch{Of: q.Parent, Distinct: !q.Parent.Select.All}
	union := func(q *parser.Query) bool { return q.Select.Op == pg.SetOperation_SETOP_UNION }
	for union(b.Of) && !limited(b.Of) && isBranch(b.Of) && union(b.Of.Parent) {
		b.Of = b.Of.Parent
		b.Distinct = b.Distinct || !b.Of.Select.All
	}
	for i, output := range q.Outputs {
		if p.untyped(output.Expr) {
			b.Untyped = append(b.Untyped, i)
		}
	}
	top := b.Of
	if p.levelRegion(top).open || top.Open || top.CTE != nil && top.CTE.Recursive {
		return nil
	}
	if !union(top) || top.Select.LimitCount == nil || !p.limitable(top) {
		return b
	}
	for _, item := range top.Select.SortClause {
		by := item.GetSortBy()
		position, ok := top.OutputPosition(by.Node)
		if !ok || by.UseOp != nil {
			b.Order = nil
			return b
		}
		b.Order = append(b.Order, sortKey(parser.Number(position+1), by))
	}
	b.Limit = p.limit(top)
	return b
}

func isBranch(q *parser.Query) bool {
	return q.Parent != nil && q.Parent.Select.GetLarg() != nil && q.CTE == nil && q.SubLink == nil
}
