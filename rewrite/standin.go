package rewrite

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
)

// standIn returns a FROM item that gives the rows of the latest step.
func (r *rewriter) standIn(g *planner.Gather, columns []column, alias string) *pg.Node {
	if len(columns) == 0 {
		columns = []column{{name: "row#", Type: boolean}}
	}
	var unnests []string
	for _, array := range r.lastStep().Arrays {
		unnests = append(unnests, fmt.Sprintf("pg_catalog.unnest($%d)", array.Param+1))
	}
	var sql string
	switch {
	case g.Lookup != nil:
		sql = lookupQuery(g.Lookup, columns, unnests)
	case g.Level.Rescanned(): // functions in FROM keep their rows for the next scan
		names := numberedNames(len(columns))
		sql = fmt.Sprintf("%s FROM ROWS FROM (%s) s (%s)",
			selectList(columns, names, restored), strings.Join(unnests, ", "), strings.Join(names, ", "))
	default: // those in a select list keep nothing, which is faster
		sql = selectList(columns, unnests, restored)
	}
	query, err := parser.ParseQuery(sql)
	r.fail(err)
	if err == nil && g.Lookup != nil {
		setLookupValue(query, g.Lookup.Outer)
	}
	return parser.Subselect(query, &pg.Alias{Aliasname: alias})
}

func selectList(columns []column, values []string, restore func(column, string) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = restore(c, values[i]) + " AS " + quote.Ident(c.name)
	}
	return "SELECT " + strings.Join(items, ", ")
}

// lookupQuery returns a query for the rows that have one value in a column. That is NULL until setLookupValue.
// Home builds a jsonb object of all rows by that column's hash once, and so finds them by binary search.
// The query's own condition drops those that only share the hash.
func lookupQuery(by *planner.Lookup, columns []column, unnests []string) string {
	hash := func(value string) string {
		return "pg_catalog.hash_record(ROW(" + value + "::" + quote.Ident("pg_catalog", by.Type) + "))::text"
	}
	key := slices.IndexFunc(columns, func(c column) bool { return c.name == by.Key.Name })
	rows, names := numbered("SELECT "+strings.Join(unnests, ", "), len(columns))
	var texts, values []string
	for i, c := range columns {
		text := names[i]
		if !c.travelsAsText() {
			text = exactText(text, c.Name)
		}
		texts = append(texts, text)
		values = append(values, fmt.Sprintf(`("found#" ->> %d)`, i))
	}
	fromText := func(c column, value string) string {
		if !c.asText {
			value += "::" + c.Name
		}
		return collated(c, value)
	}
	buckets := fmt.Sprintf("SELECT %s, pg_catalog.jsonb_agg(ARRAY[%s]) FROM %s WHERE %s IS NOT NULL GROUP BY 1",
		hash(names[key]), strings.Join(texts, ", "), rows, names[key])
	index := "SELECT pg_catalog.jsonb_object_agg(key, matches) FROM (" + buckets + ") keyed (key, matches)"
	// With no rows to compare it with, the value is not computed, and so cannot fail.
	wanted := fmt.Sprintf("CASE WHEN EXISTS (SELECT %s) THEN %s END", unnests[key], hash("NULL"))
	return fmt.Sprintf(`%s FROM pg_catalog.jsonb_array_elements((%s) -> %s) "found#"`, selectList(columns, values, fromText), index, wanted)
}

// setLookupValue puts the node itself in a lookupQuery, so that later changes to it show there.
func setLookupValue(query, value *pg.Node) {
	elements := query.GetSelectStmt().FromClause[0].GetRangeFunction().Functions[0].GetList().Items[0]
	wanted := elements.GetFuncCall().Args[0].GetAExpr().Rexpr
	parser.WalkNodes(wanted, func(n *pg.Node) bool {
		cast := n.GetTypeCast()
		if cast.GetArg().GetAConst() == nil {
			return true
		}
		cast.Arg = value
		return false
	})
}
