package parser

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// KeepNames runs change, which rewrites expressions, and then restores any output names that it altered.
func (s *Statement) KeepNames(change func()) {
	names := map[*pg.ResTarget]string{}
	WalkNodes(s.Tree, func(n *pg.Node) bool {
		if target := n.GetResTarget(); target != nil && target.Name == "" {
			names[target] = s.columnName(target.Val)
		}
		return true
	})
	change()
	for target, name := range names {
		if s.columnName(target.Val) != name {
			target.Name = name
		}
	}
}

// columnName returns the name that PostgreSQL gives an output that has none.
func (s *Statement) columnName(n *pg.Node) string {
	if name, _ := s.figureName(n); name != "" {
		return name
	}
	return "?column?"
}

// figureName also reports whether the name is firm. One that is not yields to a cast's or to "case".
func (s *Statement) figureName(n *pg.Node) (name string, firm bool) {
	switch x := n.GetNode().(type) {
	case *pg.Node_ColumnRef:
		name = lastName(x.ColumnRef.Fields)
	case *pg.Node_AIndirection:
		if name = lastName(x.AIndirection.Indirection); name == "" {
			return s.figureName(x.AIndirection.Arg)
		}
	case *pg.Node_FuncCall:
		name = lastName(x.FuncCall.Funcname)
	case *pg.Node_CollateClause:
		return s.figureName(x.CollateClause.Arg)
	case *pg.Node_TypeCast:
		if name, firm = s.figureName(x.TypeCast.Arg); !firm {
			return lastName(x.TypeCast.TypeName.Names), false
		}
	case *pg.Node_CaseExpr:
		if name, firm = s.figureName(x.CaseExpr.Defresult); !firm {
			return "case", false
		}
	case *pg.Node_SubLink:
		name = s.subLinkName(n)
	default:
		name = syntaxName(n)
	}
	return name, name != ""
}

func lastName(parts []*pg.Node) string {
	for _, part := range slices.Backward(parts) {
		if name := part.GetString_(); name != nil {
			return name.Sval
		}
	}
	return ""
}

func (s *Statement) subLinkName(n *pg.Node) string {
	switch kind, q := n.GetSubLink().SubLinkType, s.sublinks[n]; {
	case kind == pg.SubLinkType_EXISTS_SUBLINK:
		return "exists"
	case kind == pg.SubLinkType_ARRAY_SUBLINK:
		return "array"
	case kind == pg.SubLinkType_EXPR_SUBLINK && q != nil && len(q.Outputs) > 0:
		return q.Outputs[0].Name
	}
	return ""
}

// syntaxName returns the name of a construct that looks like a function.
func syntaxName(n *pg.Node) string {
	switch x := n.GetNode().(type) {
	case *pg.Node_AExpr:
		if x.AExpr.Kind == pg.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif"
		}
	case *pg.Node_AArrayExpr:
		return "array"
	case *pg.Node_RowExpr:
		return "row"
	case *pg.Node_CoalesceExpr:
		return "coalesce"
	case *pg.Node_GroupingFunc:
		return "grouping"
	case *pg.Node_MinMaxExpr:
		return strings.ToLower(strings.TrimPrefix(x.MinMaxExpr.Op.String(), "IS_"))
	case *pg.Node_SqlvalueFunction:
		return valueFunctionName(x.SqlvalueFunction.Op)
	case *pg.Node_XmlExpr:
		if x.XmlExpr.Op != pg.XmlExprOp_IS_DOCUMENT {
			return strings.ToLower(strings.TrimPrefix(x.XmlExpr.Op.String(), "IS_"))
		}
	case *pg.Node_XmlSerialize:
		return "xmlserialize"
	case *pg.Node_JsonFuncExpr:
		return strings.ToLower(strings.TrimSuffix(x.JsonFuncExpr.Op.String(), "_OP"))
	case *pg.Node_JsonObjectConstructor:
		return "json_object"
	case *pg.Node_JsonArrayConstructor, *pg.Node_JsonArrayQueryConstructor:
		return "json_array"
	case *pg.Node_JsonObjectAgg:
		return "json_objectagg"
	case *pg.Node_JsonArrayAgg:
		return "json_arrayagg"
	case *pg.Node_JsonParseExpr:
		return "json"
	case *pg.Node_JsonScalarExpr:
		return "json_scalar"
	case *pg.Node_JsonSerializeExpr:
		return "json_serialize"
	case *pg.Node_MergeSupportFunc:
		return "merge_action"
	}
	return ""
}

func valueFunctionName(op pg.SQLValueFunctionOp) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(op.String(), "SVFOP_"), "_N"))
}
