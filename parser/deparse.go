package parser

import (
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// Deparse writes a statement as SQL. The library drops parentheses that some forms need,
// so the text is parsed again, and used only if it gives the same tree.
func Deparse(statement *pg.Node) (string, error) {
	if deeperThan(statement, maxOwnDepth) { // views add to the depth of a client's statement
		return "", errTooDeep
	}
	want := canonical(statement)
	for _, tree := range []func() *pg.Node{
		func() *pg.Node { return statement },
		func() *pg.Node { return parenthesize(canonical(statement)) },
	} {
		sql, err := pg.Deparse(&pg.ParseResult{Version: treeVersion(), Stmts: []*pg.RawStmt{{Stmt: tree()}}})
		if err != nil {
			continue
		}
		sql = strings.ReplaceAll(sql, parenthesis+"(", "(")
		if again, err := parse(sql); err == nil && len(again) == 1 && proto.Equal(want, canonical(again[0].Stmt)) {
			return sql, nil
		}
	}
	return "", sqlerr.Unsupported("the router cannot rewrite this statement without changing its meaning",
		"Write its unusual syntax another way, or keep its tables on one target.")
}

// treeVersion returns the version that the library puts on its trees, and wants to find there.
var treeVersion = sync.OnceValue(func() int32 {
	empty, _ := pg.Parse("")
	return empty.GetVersion()
})

// canonical returns a copy of a tree without what its text's layout decided.
func canonical(tree *pg.Node) *pg.Node {
	tree = proto.CloneOf(tree)
	Walk(tree, func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.Node:
			if param := m.GetParamRef(); param != nil {
				param.Location = 0
			}
			return true
		case *pg.BoolExpr: // the grammar flattens a chain of one operator from the left
			for m.Boolop != pg.BoolExprType_NOT_EXPR && m.Args[0].GetBoolExpr().GetBoolop() == m.Boolop {
				m.Args = append(m.Args[0].GetBoolExpr().Args, m.Args[1:]...)
			}
		}
		message := m.ProtoReflect()
		for _, name := range []protoreflect.Name{"location", "name_location"} {
			if field := message.Descriptor().Fields().ByName(name); field != nil {
				message.Clear(field)
			}
		}
		return true
	})
	return tree
}

// parenthesis is a function whose name is cut from the deparsed text, which leaves its argument in parentheses.
const parenthesis = "pgshunt_parenthesis"

// parenthesize makes every compound operand in tree come out in parentheses.
func parenthesize(tree *pg.Node) *pg.Node {
	wrap := func(operands ...*pg.Node) {
		for _, operand := range operands {
			switch operand.GetNode().(type) {
			case *pg.Node_AExpr, *pg.Node_BoolExpr, *pg.Node_NullTest, *pg.Node_BooleanTest, *pg.Node_CaseExpr,
				*pg.Node_CollateClause, *pg.Node_TypeCast, *pg.Node_SubLink, *pg.Node_FuncCall, *pg.Node_AIndirection,
				*pg.Node_AArrayExpr, *pg.Node_CoalesceExpr, *pg.Node_MinMaxExpr, *pg.Node_AConst,
				*pg.Node_JsonIsPredicate, *pg.Node_XmlExpr, *pg.Node_SqlvalueFunction:
				operand.Node = pg.MakeFuncCallNode(Names(parenthesis), []*pg.Node{{Node: operand.Node}}, 0).Node
			}
		}
	}
	Walk(tree, func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.A_Expr:
			wrap(m.Lexpr)
			wrap(m.Rexpr.GetList().GetItems()...)
			if m.Kind != pg.A_Expr_Kind_AEXPR_SIMILAR { // its right side is a call that the deparser looks into
				wrap(m.Rexpr)
			}
		case *pg.BoolExpr:
			wrap(m.Args...)
		case *pg.A_Indirection:
			wrap(m.Arg)
		case *pg.NullTest:
			wrap(m.Arg)
		case *pg.BooleanTest:
			wrap(m.Arg)
		case *pg.CollateClause:
			wrap(m.Arg)
		case *pg.TypeCast:
			if m.Arg.GetAConst() == nil {
				wrap(m.Arg)
			}
		case *pg.SubLink:
			wrap(m.Testexpr)
		case *pg.JsonIsPredicate:
			wrap(m.Expr)
		case *pg.SelectStmt:
			wrap(m.LimitOffset)
			if m.LimitCount.GetAConst() == nil {
				wrap(m.LimitCount)
			}
		case *pg.FuncCall:
			if _, name := SplitName(m.Funcname); name == "timezone" || name == "position" {
				wrap(m.Args...)
			}
		}
		return true
	})
	return tree
}

// DeparseRows writes each row of VALUES as SQL. Since rows can be very many, and their cells are mostly holes
// and shared defaults, only the distinct other cells go through Deparse.
func DeparseRows(rows []*pg.Node) ([]string, error) {
	var others []*pg.Node
	positions := map[*pg.Node]int{}
	for _, row := range rows {
		for _, cell := range row.GetList().Items {
			if _, seen := positions[cell]; cell.GetParamRef() == nil && !seen {
				positions[cell], others = len(others), append(others, pg.MakeListNode([]*pg.Node{cell}))
			}
		}
	}
	var written []string
	if others != nil {
		values, err := Deparse(Select(&pg.SelectStmt{ValuesLists: others}))
		if err != nil {
			return nil, err
		}
		written = parenthesized(values)
	}
	texts := make([]string, len(rows))
	for i, row := range rows {
		cells := make([]string, len(row.GetList().Items))
		for j, cell := range row.GetList().Items {
			if hole, ok := HoleOf(cell); ok {
				cells[j] = hole.String()
			} else {
				cells[j] = written[positions[cell]]
			}
		}
		texts[i] = "(" + strings.Join(cells, ", ") + ")"
	}
	return texts, nil
}

// parenthesized returns what stands in each of the outermost pairs of parentheses.
func parenthesized(sql string) (contents []string) {
	l, depth, start := lexer{text: []byte(sql)}, 0, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		switch c := l.token()[0]; {
		case kind != tokenSymbol:
		case c == '(':
			if depth++; depth == 1 {
				start = l.end
			}
		case c == ')':
			if depth--; depth == 0 {
				contents = append(contents, sql[start:l.start])
			}
		}
	}
	return contents
}
