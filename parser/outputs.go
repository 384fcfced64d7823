package parser

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// outputs binds a select list or a RETURNING list.
func (b *binder) outputs(items []*pg.Node, sc *scope) {
	q := sc.query
	for _, item := range items {
		target := item.GetResTarget()
		if fields := target.Val.GetColumnRef().GetFields(); endsInStar(fields) {
			b.star(Strings(fields[:len(fields)-1]), sc)
			continue
		}
		written, typedRows := b.columnName(target.Val), b.typedRows
		if b.expr(sc, target.Val); b.typedRows != typedRows && target.Name == "" && target.Val.GetSubLink() == nil {
			target.Name = written
		}
		if endsInStar(target.Val.GetAIndirection().GetIndirection()) {
			q.Open = true
			continue
		}
		name := target.Name
		if name == "" {
			name = b.columnName(target.Val)
		}
		q.Outputs = append(q.Outputs, Output{name, target.Val})
	}
}

func endsInStar(parts []*pg.Node) bool {
	return len(parts) > 0 && parts[len(parts)-1].GetAStar() != nil
}

// star lists the columns that * or t.* stands for, each with a reference that could stand in its place.
func (b *binder) star(qualifier []string, sc *scope) {
	q := sc.query
	var sources []*Source
	if len(qualifier) > 0 {
		sources = append(sources, sc.source(qualifier))
	}
	for _, v := range sc.names {
		if v.columns && len(qualifier) == 0 {
			sources = append(sources, v.source)
		}
	}
	for _, source := range sources {
		if source == nil {
			q.Open = true
			continue
		}
		q.uses(source.Query)
		q.Open = q.Open || source.Open
		for i, column := range source.Columns {
			ref := b.nameFor(source, i, sc)
			if ref == nil {
				column.origin.use()
			}
			q.Outputs = append(q.Outputs, Output{column.Name, ref})
		}
	}
}

// nameFor returns a bound reference to column i of a source, or nil if no name reaches it.
func (b *binder) nameFor(source *Source, i int, sc *scope) *pg.Node {
	column := source.Columns[i]
	for _, s := range []*Source{source, column.origin.Source} {
		if j := s.find(column.Name); s.Alias != "" && sc.source([]string{s.Alias}) == s &&
			j >= 0 && s.Columns[j].origin == column.origin && s.count(column.Name) == 1 {
			ref := ColumnRef(s.Alias, column.Name)
			b.columnRef(ref, sc, false)
			return ref
		}
	}
	shown := 0
	for _, v := range sc.names {
		if v.columns {
			shown += v.source.count(column.Name)
		}
	}
	if owner, _, _, _ := sc.column(column.Name); shown != 1 || owner != source {
		return nil
	}
	ref := ColumnRef(column.Name)
	b.columnRef(ref, sc, false)
	return ref
}

func (s *Source) count(name string) int {
	n := 0
	for _, column := range s.Columns {
		if column.Name == name {
			n++
		}
	}
	return n
}

func (b *binder) values(rows []*pg.Node, sc *scope) {
	for i, row := range rows {
		items := row.GetList().Items
		b.list(sc, items)
		for j, item := range items {
			sc.query.Open = sc.query.Open || endsInStar(item.GetColumnRef().GetFields())
			if i == 0 {
				sc.query.Outputs = append(sc.query.Outputs, Output{Name: "column" + strconv.Itoa(j+1)})
			}
		}
	}
}

// OutputPosition returns the output that a number or a name in ORDER BY and its kin stands for.
func (q *Query) OutputPosition(item *pg.Node) (int, bool) {
	if position := item.GetAConst().GetIval(); position != nil {
		return int(position.Ival) - 1, true
	}
	name := bareName(item)
	i := slices.IndexFunc(q.Outputs, func(o Output) bool { return o.Name == name })
	return i, i >= 0
}

// output returns the expression, if it is known, of the output that an item stands for.
func (q *Query) output(item *pg.Node) (expr *pg.Node, ok bool) {
	i, ok := q.OutputPosition(item)
	if ok && i >= 0 && i < len(q.Outputs) && (!q.Open || item.GetAConst() == nil) {
		expr = q.Outputs[i].Expr
	}
	return expr, ok
}

// Listed reports whether each of q's outputs has an expression, so that SpellOutputs can be used.
func (q *Query) Listed() bool {
	return !q.Open && !slices.ContainsFunc(q.Outputs, func(o Output) bool { return o.Expr == nil })
}

// SpellOutputs rewrites a select list with no stars and with every name given,
// so that changing its sources or its expressions leaves its columns as they are.
func (q *Query) SpellOutputs() {
	q.Select.TargetList = nil
	for _, output := range q.Outputs {
		q.Select.TargetList = append(q.Select.TargetList, Item(output.Name, output.Expr))
	}
}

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
