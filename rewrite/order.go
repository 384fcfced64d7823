package rewrite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Merge says how to interleave the sorted rows of several targets. The keys follow the client's columns, in binary.
type Merge struct {
	Keys []MergeKey
	// Referee is a query for home. It takes an array for each key, and gives the positions of the rows in order.
	// It serves when the router cannot compare some key by itself.
	Referee       string
	RefereeParams []uint32
}

// A MergeKey is one sort key.
type MergeKey struct {
	planner.SortKey
	// Compare is nil if the router does not reproduce the order of the key's type and collation.
	Compare func(a, b []byte) int
	// Textual is true if Compare holds only for values in the database's own encoding.
	Textual bool
	Element uint32 // the type of the values in its array
}

func sortKeyName(i int) string { return "sort#" + strconv.Itoa(i+1) }

// addSortKeys appends the sort keys to a select list, and has it give enough rows for the limit and the offset.
func (r *rewriter) addSortKeys(s *pg.SelectStmt, keys []planner.SortKey, limit *planner.Limit) {
	for i, key := range keys {
		s.TargetList = append(s.TargetList, parser.Item(sortKeyName(i), key.Expr))
	}
	if limit == nil {
		return
	}
	s.LimitCount, s.LimitOffset = parser.Hole{Kind: parser.LimitHole, Index: limit.Index}.Node(), nil
	if s.LimitOption = pg.LimitOption_LIMIT_OPTION_COUNT; limit.WithTies {
		s.LimitOption = pg.LimitOption_LIMIT_OPTION_WITH_TIES
	}
}

func sortBy(expr *pg.Node, key planner.SortKey) *pg.Node {
	direction, nulls := pg.SortByDir_SORTBY_DEFAULT, pg.SortByNulls_SORTBY_NULLS_DEFAULT
	if key.Descending {
		direction = pg.SortByDir_SORTBY_DESC
	}
	if key.NullsFirst != key.Descending {
		if nulls = pg.SortByNulls_SORTBY_NULLS_LAST; key.NullsFirst {
			nulls = pg.SortByNulls_SORTBY_NULLS_FIRST
		}
	}
	return pg.MakeSortByNode(expr, direction, nulls, 0)
}

// merge rewrites the statement's own query so that its rows can be merged.
func (r *rewriter) merge(q *parser.Query, spread *planner.Spread) {
	r.addSortKeys(q.Select, spread.Order, spread.Limit)
	if spread.Order == nil {
		return
	}
	names := make([]string, len(spread.Order))
	for i := range names {
		names[i] = quote.Ident(sortKeyName(i))
	}
	r.Merge = &Merge{}
	hidden := q.Select.TargetList[len(q.Select.TargetList)-len(names):]
	var unnests, order []string
	for i, t := range r.types("("+r.deparseFor(spread.Route, q.Node)+") s", names) {
		if t.Pseudo {
			r.fail(sqlerr.Unsupported(fmt.Sprintf("rows cannot be merged by a key of type %s", t.Name), "Order by its fields."))
		}
		c, item := column{Type: t}, hidden[i].GetResTarget()
		item.Val = r.expr(travelling(c, "$1"), item.Val)
		key := MergeKey{SortKey: spread.Order[i], Textual: t.Collation != ""}
		if t.Binary && (!key.Textual || t.Bytewise) {
			key.Compare = datum.Order(t.Base)
		}
		element, array := c.arrayTypes()
		key.Element = element
		r.Merge.Keys, r.Merge.RefereeParams = append(r.Merge.Keys, key), append(r.Merge.RefereeParams, array)
		unnests = append(unnests, restored(c, "pg_catalog.unnest($"+strconv.Itoa(i+1)+")")+" AS "+names[i])
		order = append(order, names[i]+key.Direction())
	}
	r.Merge.Referee = fmt.Sprintf("SELECT n FROM (SELECT %s, pg_catalog.generate_series(0, pg_catalog.cardinality($1) - 1) AS n) s ORDER BY %s, n",
		strings.Join(unnests, ", "), strings.Join(order, ", "))
}

// setOperationTypes returns the types that the set operation above a branch gives its columns.
func (r *rewriter) setOperationTypes(b *planner.Branch) []catalog.Type {
	if r.resolved[b.Of] == nil {
		r.resolved[b.Of] = r.types(numbered(r.deparse(withOuterCTEs(b.Of)), len(b.Of.Outputs)))
	}
	return r.resolved[b.Of]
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
