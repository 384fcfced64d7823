package parser

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Template is SQL with holes. Parameters are not holes here: they stay in the text.
type Template struct {
	parts []string // one more than holes
	holes []Hole
	// Params holds the positions of the parameters that the text uses.
	Params []int
}

// A Filler supplies the text for holes.
type Filler interface {
	Fill(dst []byte, hole Hole) []byte
}

// NewTemplate finds the holes in what Deparse gave, or in text built around that.
func NewTemplate(sql string) *Template {
	t := &Template{}
	l, start := lexer{text: []byte(sql)}, 0
	for kind := l.next(); kind != tokenEnd; kind = l.next() {
		if kind != tokenParam {
			continue
		}
		number, _ := strconv.Atoi(sql[l.start+1 : l.end])
		hole := holeNumbered(number)
		if hole.Kind == ParamHole {
			t.Params = append(t.Params, hole.Index)
			continue
		}
		t.parts, t.holes, start = append(t.parts, sql[start:l.start]), append(t.holes, hole), l.end
	}
	t.parts = append(t.parts, sql[start:])
	return t
}

// Append appends the SQL to dst.
func (t *Template) Append(dst []byte, filler Filler) []byte {
	for i, hole := range t.holes {
		dst = filler.Fill(append(dst, t.parts[i]...), hole)
	}
	return append(dst, t.parts[len(t.holes)]...)
}

// Has reports whether t has a hole of the given kind.
func (t *Template) Has(kind HoleKind) bool {
	for _, hole := range t.holes {
		if hole.Kind == kind {
			return true
		}
	}
	return false
}

// Fits reports whether t's own text can be written in a client's encoding.
func (t *Template) Fits(cs *charset.Charset) bool {
	return cs == nil || !slices.ContainsFunc(t.parts, func(part string) bool { return !cs.Has(part) })
}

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
