package definition

import (
	"cmp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// sameSQL reports whether two scripts differ at most as PostgreSQL's own wordings of one definition do.
// What it prints does not always read back to the same text, and its versions print views differently.
func sameSQL(a, b string) bool {
	if a == b {
		return true
	}
	a = plainWording(a)
	return a != "" && a == plainWording(b)
}

// plainWording returns "" for a script that cannot be read. Parsing alone flattens the nested ANDs that BETWEEN leaves.
func plainWording(script string) string {
	parsed, err := pg.Parse(script)
	if err != nil {
		return ""
	}
	var plain strings.Builder
	for _, raw := range parsed.Stmts {
		unqualify(raw.Stmt.GetViewStmt().GetQuery())
		parser.WalkNodes(raw.Stmt, castElements)
		sql, err := parser.Deparse(raw.Stmt)
		if err != nil {
			return ""
		}
		plain.WriteString(sql + ";")
	}
	return plain.String()
}

// castElements moves the cast of an ARRAY[...] to its elements, as PostgreSQL does when it reads one.
// It prints such a cast for IN on a varchar.
func castElements(n *pg.Node) bool {
	cast := n.GetTypeCast()
	if elements := cast.GetArg().GetAArrayExpr().GetElements(); elements != nil && cast.TypeName.ArrayBounds != nil {
		to := &pg.TypeName{Names: cast.TypeName.Names, Typmods: cast.TypeName.Typmods, Typemod: cast.TypeName.Typemod}
		for i, element := range elements {
			elements[i] = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: element, TypeName: to}}}
		}
		n.Node = cast.Arg.Node
	}
	return true
}

// unqualify leaves out the name of a view's only source before its columns, as versions from 16 on mostly do.
// PostgreSQL gives no other source that name.
func unqualify(query *pg.Node) {
	from := query.GetSelectStmt().GetFromClause()
	if len(from) != 1 {
		return
	}
	source := from[0].GetRangeVar().GetRelname()
	alias := cmp.Or(from[0].GetRangeVar().GetAlias(), from[0].GetRangeSubselect().GetAlias(), from[0].GetRangeFunction().GetAlias())
	if alias != nil {
		source = alias.Aliasname
	}
	parser.WalkNodes(query, func(n *pg.Node) bool {
		if ref := n.GetColumnRef(); len(ref.GetFields()) == 2 && ref.Fields[0].GetString_().GetSval() == source && !parser.IsStar(n) {
			ref.Fields = ref.Fields[1:]
		}
		return true
	})
}
