package parser

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
)

// expr binds the references, subqueries and calls in some expressions. It walks whatever it does not know.
func (b *binder) expr(sc *scope, nodes ...*pg.Node) {
	visit := func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.Node:
			return b.exprNode(m, sc)
		case *pg.TypeName:
			b.typeName(m, sc)
		case *pg.JsonAggConstructor:
			sc.query.Aggregates = sc.query.Aggregates || m.Over == nil
			sc.query.JSONAggregates = true
			sc.query.addWindow(m.Over)
		}
		return true
	}
	for _, n := range nodes {
		if n.GetParamRef() == nil {
			Walk(n, visit)
		}
	}
}

// list binds expressions among which t.* stands for t's columns.
func (b *binder) list(sc *scope, nodes []*pg.Node) {
	for _, n := range nodes {
		if n.GetColumnRef() != nil {
			b.columnRef(n, sc, true)
		} else {
			b.expr(sc, n)
		}
	}
}

func (b *binder) exprNode(n *pg.Node, sc *scope) (descend bool) {
	switch x := n.Node.(type) {
	case *pg.Node_ColumnRef:
		b.columnRef(n, sc, false)
		return false
	case *pg.Node_RowExpr:
		b.list(sc, x.RowExpr.Args)
		return false
	case *pg.Node_SubLink:
		if q := b.links[x.SubLink]; q != nil {
			b.sublinks[n], q.Repeated = q, true
			return false
		}
		if x.SubLink.OperName != nil {
			b.operator(n, sc, x.SubLink.OperName)
		}
		b.expr(sc, x.SubLink.Testexpr)
		dropUnusedOutputs(x.SubLink)
		q := b.level(x.SubLink.Subselect, sc.query)
		q.SubLink = x.SubLink
		b.sublinks[n], b.links[x.SubLink] = q, q
		b.query(q, sc)
		return false
	case *pg.Node_FuncCall:
		b.function(&Call{Node: n, Query: sc.query}, x.FuncCall, sc)
		return false
	case *pg.Node_AExpr:
		b.operator(n, sc, x.AExpr.Name)
	case *pg.Node_CollateClause:
		if key := nameKey(catalog.CollationName, x.CollateClause.Collname); b.entry(key).Identity != "" {
			b.record(n, &Call{Node: n, Query: sc.query, Name: "collation " + key.Name, Identity: b.entry(key).Identity})
		}
	case *pg.Node_XmlExpr:
		for _, arg := range x.XmlExpr.NamedArgs { // an element or attribute is named after its column, which may be replaced
			if item := arg.GetResTarget(); item.Name == "" {
				item.Name = b.columnName(item.Val)
			}
		}
	case *pg.Node_SqlvalueFunction:
		op := x.SqlvalueFunction.Op
		b.record(n, &Call{Node: n, Query: sc.query, Name: valueFunctionName(op), Class: valueFunctionClass(op)})
	case *pg.Node_AConst:
		if word := x.AConst.GetSval().GetSval(); NamesTheClock([]byte(word)) && b.Shape.PlainStrings[int(x.AConst.Location)] != word {
			b.record(n, &Call{Node: n, Query: sc.query, Name: "'" + word + "'", Class: catalog.OneDatabase})
		}
	}
	return true
}

// operator records the use of an operator, if a user may have defined it.
func (b *binder) operator(n *pg.Node, sc *scope, name []*pg.Node) {
	if key := nameKey(catalog.OperatorName, name); b.entry(key).Overloads != nil {
		b.record(n, &Call{Node: n, Query: sc.query, Name: "operator " + key.Name, Overloads: b.entry(key).Overloads})
	}
}

// dropUnusedOutputs empties the select list of EXISTS (SELECT * ...), which needs no column.
func dropUnusedOutputs(link *pg.SubLink) {
	s := link.Subselect.GetSelectStmt()
	if link.SubLinkType == pg.SubLinkType_EXISTS_SUBLINK && s.DistinctClause == nil && s.GroupClause == nil && s.SortClause == nil &&
		!slices.ContainsFunc(s.TargetList, func(item *pg.Node) bool { return item.GetResTarget().Val.GetColumnRef() == nil }) {
		s.TargetList = nil
	}
}

// record notes a call. A default that stands in many rows is one node, and one call.
func (b *binder) record(m proto.Message, call *Call) {
	if b.calls[m] == nil {
		b.calls[m] = call
		b.Calls = append(b.Calls, call)
		call.Query.Calls = append(call.Query.Calls, call)
	}
}

func (b *binder) typeName(name *pg.TypeName, sc *scope) {
	key := nameKey(catalog.TypeName, name.Names)
	call := &Call{Query: sc.query, Name: "type " + key.Name, Identity: b.entry(key).Identity}
	if slices.Contains(catalogReferenceTypes, b.entry(key).OID) {
		call.Class = catalog.HomeOnly
	} else if call.Identity == "" {
		return
	}
	b.record(name, call)
}

// catalogReferenceTypes are aclitem, regclass and their kin, whose values are OIDs of one database.
// Text search configurations are left out: they are passed to functions, hardly ever shown.
var catalogReferenceTypes = []uint32{pgtype.ACLItemOID, 24, 2202, 2203, 2204, 2205, 2206, 4089, 4096, 4191}

func (b *binder) function(call *Call, f *pg.FuncCall, sc *scope) {
	key := nameKey(catalog.FunctionName, f.Funcname)
	arguments := len(f.Args)
	if f.AggWithinGroup {
		arguments += len(f.AggOrder)
	}
	call.Name = key.Name + "()"
	for _, o := range b.entry(key).Overloads {
		// unnest takes several arrays in FROM.
		if arguments >= o.MinArgs && arguments <= o.MaxArgs || key.Name == "unnest" {
			call.Overloads = append(call.Overloads, o)
		}
	}
	if call.Overloads == nil { // a cast or a field, written as a call
		call.Class = catalog.HomeOnly
	}
	b.record(call.Node, call)

	args := f.Args
	if sequence, ok := sequenceKey(f); ok && call.Is(catalog.Sequence) {
		call.Sequence, args = b.entry(sequence).Relation, args[1:]
	}
	b.expr(sc, slices.Concat(args, f.AggOrder, f.Over.GetPartitionClause(), f.Over.GetOrderClause())...)
	b.expr(sc, f.AggFilter, f.Over.GetStartOffset(), f.Over.GetEndOffset())
	sc.query.addWindow(f.Over)
	if f.Over == nil && call.Aggregate() {
		level := b.aggregateLevel(call)
		level.Aggregates = true
		level.InnerAggregates = level.InnerAggregates || level != sc.query
	}
}

// aggregateLevel returns the level whose rows an aggregate runs over: the innermost that its arguments refer to.
func (b *binder) aggregateLevel(call *Call) *Query {
	var level *Query
	for _, ref := range b.Inspect(call.Node).Refs {
		if ref.Level == nil {
			return call.Query
		}
		if level == nil || ref.Level.depth > level.depth {
			level = ref.Level
		}
	}
	if level == nil {
		return call.Query
	}
	return level
}

// addWindow notes a window's PARTITION BY, which may be that of a named window.
func (q *Query) addWindow(window *pg.WindowDef) {
	if window == nil {
		return
	}
	partition, named := window.PartitionClause, window.Name+window.Refname
	for _, n := range slices.Backward(q.Select.GetWindowClause()) {
		if definition := n.GetWindowDef(); definition.Name == named && partition == nil {
			partition, named = definition.PartitionClause, definition.Refname
		}
	}
	q.Partitions = append(q.Partitions, partition)
}

func valueFunctionClass(op pg.SQLValueFunctionOp) catalog.Class {
	switch {
	case op <= pg.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP_N:
		return catalog.Clock
	case op <= pg.SQLValueFunctionOp_SVFOP_SESSION_USER:
		return catalog.Portable
	}
	return catalog.HomeOnly
}
