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

// restored returns the SQL that gives a travelled value back its type and collation.
func restored(c column, value string) string {
	if !c.asText && (c.Narrowed || !c.Binary) {
		value += "::" + c.Name
	}
	return collated(c, value)
}

func collated(c column, value string) string {
	if c.Collation != "" && c.Collation != quote.Ident("default") {
		value += " COLLATE " + c.Collation
	}
	return value
}

// standIn returns a FROM item that gives the rows of the latest step.
func (r *rewriter) standIn(g *planner.Gather, columns []column, alias string) *pg.Node {
	if len(columns) == 0 {
		columns = []column{{name: "row#", Type: boolean}}
	}
	var unnests []string
	for _, array := range r.Steps[len(r.Steps)-1].Arrays {
		unnests = append(unnests, fmt.Sprintf("pg_catalog.unnest($%d)", array.Param+1))
	}
	var sql string
	switch {
	case g.Lookup != nil:
		sql = lookedUp(g.Lookup, columns, unnests, slices.IndexFunc(columns, func(c column) bool { return c.name == g.Lookup.Key.Name }))
	case g.Level.Rescanned(): // functions in FROM keep their rows for the next scan
		_, names := numbered("", len(columns))
		sql = fmt.Sprintf("%s FROM ROWS FROM (%s) s (%s)", selectList(columns, names, restored), strings.Join(unnests, ", "), strings.Join(names, ", "))
	default: // those in a select list keep nothing, which is faster
		sql = selectList(columns, unnests, restored)
	}
	query, err := parser.ParseQuery(sql)
	if r.fail(err); err == nil && g.Lookup != nil {
		lookUp := query.GetSelectStmt().FromClause[0].GetRangeFunction().Functions[0].GetList().Items[0].GetFuncCall().Args[0]
		parser.WalkNodes(lookUp.GetAExpr().Rexpr, func(n *pg.Node) bool {
			cast := n.GetTypeCast()
			if cast.GetArg().GetAConst() == nil {
				return true
			}
			cast.Arg = g.Lookup.Outer // itself, so that later changes to it show
			return false
		})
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

// lookedUp returns a query for the rows that have one value in a column, which the caller puts in place of the NULL.
// Home builds a jsonb object of all rows by that column's hash once, and so finds them by binary search.
// The query's own condition drops those that only share the hash.
// With no rows to compare it with, the value is not computed, and so cannot fail.
func lookedUp(by *planner.Lookup, columns []column, unnests []string, key int) string {
	hash := func(value string) string {
		return "pg_catalog.hash_record(ROW(" + value + "::" + quote.Ident("pg_catalog", by.Type) + "))::text"
	}
	var texts, values []string
	from, names := numbered("SELECT "+strings.Join(unnests, ", "), len(columns))
	for i, c := range columns {
		text := exactText(names[i], c.Name)
		if c.travelsAsText() {
			text = names[i]
		}
		texts, values = append(texts, text), append(values, fmt.Sprintf(`("found#" ->> %d)`, i))
	}
	fromText := func(c column, value string) string {
		if !c.asText {
			value += "::" + c.Name
		}
		return collated(c, value)
	}
	return fmt.Sprintf("%s FROM pg_catalog.jsonb_array_elements((SELECT pg_catalog.jsonb_object_agg(key, matches) FROM "+
		"(SELECT %[5]s, pg_catalog.jsonb_agg(ARRAY[%[3]s]) FROM %[4]s WHERE %[2]s IS NOT NULL GROUP BY 1) keyed (key, matches)) "+
		"-> CASE WHEN EXISTS (SELECT %[7]s) THEN %[6]s END) \"found#\"",
		selectList(columns, values, fromText), names[key], strings.Join(texts, ", "), from, hash(names[key]), hash("NULL"), unnests[key])
}
