package definition

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// sameView reports whether two CREATE VIEW statements differ only as the versions of PostgreSQL word them.
func sameView(a, b string) bool {
	a = unqualified(a)
	return a != "" && a == unqualified(b)
}

// unqualified leaves out the name of a view's only source before its columns, as versions from 16 on mostly do.
// PostgreSQL gives no other source that name. The result is empty if the statement cannot be read.
func unqualified(create string) string {
	tree, err := parser.ParseQuery(create)
	from := tree.GetViewStmt().GetQuery().GetSelectStmt().GetFromClause()
	if err != nil || len(from) != 1 {
		return ""
	}
	source := from[0].GetRangeVar().GetRelname()
	for _, alias := range []*pg.Alias{from[0].GetRangeVar().GetAlias(), from[0].GetRangeSubselect().GetAlias(), from[0].GetRangeFunction().GetAlias()} {
		if alias != nil {
			source = alias.Aliasname
		}
	}
	parser.WalkNodes(tree, func(n *pg.Node) bool {
		if ref := n.GetColumnRef(); len(ref.GetFields()) == 2 && ref.Fields[0].GetString_().GetSval() == source && !parser.IsStar(n) {
			ref.Fields = ref.Fields[1:]
		}
		return true
	})
	sql, _ := parser.Deparse(tree)
	return sql
}
