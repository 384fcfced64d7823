package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// placeSorted places a whole level. If several targets run it, the order and the limit must be applied again.
func (sp *spreader) placeSorted(q *parser.Query) (*Route, []SortKey, *Limit) {
	if sp.options.Floor != "" {
		sp.noteObstacle(sp.options.Floor)
		return nil, nil, nil
	}
	order, orderable := sp.sortKeys(q)
	whole := func(pl *placer) *region {
		r := pl.levelRegion(q)
		r.sorted = orderable && pl.limitIsConstant(q)
		return r
	}
	route, why := sp.place(whole(sp.placer))
	if route == nil && sp.ship(whole) {
		route, why = sp.place(whole(sp.placer))
	}
	if route == nil || route.Anchor == nil {
		sp.noteObstacle(why)
		return route, nil, nil
	}
	return route, order, sp.addLimit(q)
}

// sortKeys returns a level's ORDER BY, and whether each key can be computed a second time with the same result.
func (pl *placer) sortKeys(q *parser.Query) ([]SortKey, bool) {
	var keys []SortKey
	for i, expr := range q.OrderBy {
		by := q.Select.SortClause[i].GetSortBy()
		if expr == nil || by.UseOp != nil || q.Unsure || !pl.repeatable(expr) {
			return nil, false
		}
		key := sortKey(expr, by)
		for _, field := range fields(expr) {
			key.Expr = field
			if field != expr { // rows are ordered by their fields, among which NULL is the greatest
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

// limitIsConstant reports whether a level's LIMIT and OFFSET are known before it runs.
func (an *analysis) limitIsConstant(q *parser.Query) bool {
	return !slices.ContainsFunc([]*pg.Node{q.Select.LimitCount, q.Select.LimitOffset}, func(n *pg.Node) bool {
		return n != nil && !an.isConstant(n)
	})
}

// addLimit returns the LIMIT and OFFSET of a level whose limitIsConstant, or nil if it has neither.
func (sp *spreader) addLimit(q *parser.Query) *Limit {
	if !limited(q) {
		return nil
	}
	count := func(n *pg.Node) *Value {
		if n == nil || n.GetAConst().GetIsnull() {
			return nil
		}
		value := sp.plan.addValue(sp.valueOf(n, datum.Integer))
		value.Stored, value.TypeName = true, "bigint"
		return value
	}
	limit := &Limit{
		Index: len(sp.plan.Limits), Count: count(q.Select.LimitCount), Offset: count(q.Select.LimitOffset),
		WithTies: q.Select.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES,
	}
	sp.plan.Limits = append(sp.plan.Limits, limit)
	return limit
}
