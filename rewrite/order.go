package rewrite

import (
	"fmt"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Merge says how to interleave the sorted rows of several targets. The keys follow the client's columns, in binary.
type Merge struct {
	Keys []MergeKey
	// SortQuery is a query for home. It takes an array for each key, and gives the positions of the rows in order.
	// It serves when the router cannot compare some key by itself.
	SortQuery  string
	SortParams []uint32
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
	s.LimitOption = pg.LimitOption_LIMIT_OPTION_COUNT
	if limit.WithTies {
		s.LimitOption = pg.LimitOption_LIMIT_OPTION_WITH_TIES
	}
}

func sortBy(expr *pg.Node, key planner.SortKey) *pg.Node {
	direction, nulls := pg.SortByDir_SORTBY_DEFAULT, pg.SortByNulls_SORTBY_NULLS_DEFAULT
	if key.Descending {
		direction = pg.SortByDir_SORTBY_DESC
	}
	switch {
	case key.NullsFirst && !key.Descending:
		nulls = pg.SortByNulls_SORTBY_NULLS_FIRST
	case !key.NullsFirst && key.Descending:
		nulls = pg.SortByNulls_SORTBY_NULLS_LAST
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
		item.Val = r.expr(sentAs(c, "$1"), item.Val)
		key := MergeKey{SortKey: spread.Order[i], Textual: t.Collation != ""}
		if t.Binary && (!key.Textual || t.Bytewise) {
			key.Compare = datum.Order(t.Base)
		}
		element, array := c.arrayTypes()
		key.Element = element
		r.Merge.Keys = append(r.Merge.Keys, key)
		r.Merge.SortParams = append(r.Merge.SortParams, array)
		unnests = append(unnests, restored(c, "pg_catalog.unnest($"+strconv.Itoa(i+1)+")")+" AS "+names[i])
		order = append(order, names[i]+key.Direction())
	}
	r.Merge.SortQuery = fmt.Sprintf(
		"SELECT n FROM (SELECT %s, pg_catalog.generate_series(0, pg_catalog.cardinality($1) - 1) AS n) s ORDER BY %s, n",
		strings.Join(unnests, ", "), strings.Join(order, ", "))
}
