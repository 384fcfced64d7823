package rewrite

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// setOperationTypes returns the types that the set operation above a branch gives its columns.
func (r *rewriter) setOperationTypes(b *planner.Branch) []catalog.Type {
	if r.setOperation[b.Of] == nil {
		r.setOperation[b.Of] = r.types(numbered(r.deparse(withOuterCTEs(b.Of)), len(b.Of.Outputs)))
	}
	return r.setOperation[b.Of]
}

// withOuterCTEs returns a level as a query that can stand alone.
func withOuterCTEs(q *parser.Query) *pg.Node {
	query := q.Node
	for inner, outer := q, q.Parent; outer != nil; inner, outer = outer, outer.Parent {
		if clause := outer.Select.GetWithClause(); clause != nil {
			visible := clause.Ctes
			if inner.CTE != nil && !clause.Recursive {
				visible = visible[:slices.Index(visible, inner.CTE.Node)]
			}
			if len(visible) > 0 {
				wrapper := selectAll(query)
				wrapper.WithClause = &pg.WithClause{Ctes: visible, Recursive: clause.Recursive}
				query = parser.Select(wrapper)
			}
		}
	}
	return query
}

// typeConstants casts a level's constants to the types that the set operation or the INSERT above it would give them.
func (r *rewriter) typeConstants(g *planner.Gather) {
	q, casts := g.Level, g.Casts
	if g.Branch != nil && g.Branch.Untyped != nil {
		casts = map[int]string{}
		for _, i := range g.Branch.Untyped {
			casts[i] = r.setOperationTypes(g.Branch)[i].Name
		}
	}
	for i, typeName := range casts {
		q.Outputs[i].Expr.Node = r.expr("$1::"+typeName, q.Outputs[i].Expr).Node
	}
	if len(casts) > 0 && q.Listed() {
		q.SpellOutputs() // a cast would name its column
	}
}

// trimBranch has a branch leave out the rows that its set operation would drop, if the branch compares them as that does.
func (r *rewriter) trimBranch(g *planner.Gather, query *pg.Node) *pg.Node {
	b := g.Branch
	if b == nil || !b.Distinct && b.Limit == nil || len(b.Of.Outputs) == 0 || g.Order != nil || g.Limit != nil ||
		!slices.EqualFunc(r.setOperationTypes(b), r.types(numbered(r.deparse(query), len(b.Of.Outputs))), ordersAlike) {
		return query
	}
	trimmed := selectAll(query)
	if b.Distinct {
		trimmed.DistinctClause = []*pg.Node{{}}
	}
	for _, key := range b.Order {
		trimmed.SortClause = append(trimmed.SortClause, sortBy(key.Expr, key))
	}
	r.addSortKeys(trimmed, nil, b.Limit)
	return parser.Select(trimmed)
}

// ordersAlike reports whether values of type own keep their order when a set operation makes them of type common.
func ordersAlike(common, own catalog.Type) bool {
	commonFamily, isKey := datum.FamilyOf(common.Base)
	ownFamily, _ := datum.FamilyOf(own.Base)
	return common.Collation == own.Collation && (common.Base == own.Base ||
		isKey && (ownFamily == commonFamily || ownFamily == datum.Integer && commonFamily == datum.Numeric))
}
