package parser

import (
	"bytes"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

// A HoleKind says what fills a hole.
type HoleKind uint8

// The kinds of holes.
const (
	ParamHole      HoleKind = iota // a parameter; it stays $n in the text
	LiteralHole                    // one of the shape's literals
	ComputedHole                   // a value computed at home before the statement runs
	ClockHole                      // the start of the transaction
	LimitHole                      // the number of rows that a target need send
	ShareHole                      // the keys of a list that one target can have
	RowsHole                       // some of the rows of INSERT's VALUES
	CursorsHole                    // the session's cursors, as JSON
	StatementsHole                 // the statements that the protocol has prepared, as JSON
	LastValHole                    // what lastval gives on the target that last drew from a sequence; NULL if home did
	CurrValHole                    // what currval gives on a target
	SequencesHole                  // what the session has saved of the database's sequences, as JSON
	MeasuresHole                   // the sizes and positions of placed relations, as JSON
	SnapshotsHole                  // the targets' part of the identifier of an exported snapshot
	QueryTextHole                  // the text that the client sent
	ActivityHole                   // the rows of one of the views of the router itself, as JSON
)

// A Hole is a place in a tree or a template that each execution fills. Index counts from zero.
// In a tree it is a parameter with a number that no client can use.
type Hole struct {
	Kind  HoleKind
	Index int
}

const holeKindShift = 26

func (h Hole) number() int { return int(h.Kind)<<holeKindShift + h.Index + 1 }

// Node returns a node that stands for h.
func (h Hole) Node() *pg.Node { return pg.MakeParamRefNode(int32(h.number()), nowhere) }

// String returns the text that stands for h.
func (h Hole) String() string { return string(h.Append(nil)) }

// Append appends that text to dst.
func (h Hole) Append(dst []byte) []byte {
	return strconv.AppendInt(append(dst, '$'), int64(h.number()), 10)
}

func holeNumbered(n int) Hole {
	return Hole{HoleKind((n - 1) >> holeKindShift), (n - 1) & (1<<holeKindShift - 1)}
}

// HoleOf returns the hole that n stands for, if it stands for one.
func HoleOf(n *pg.Node) (Hole, bool) {
	if param := n.GetParamRef(); param != nil {
		return holeNumbered(int(param.Number)), true
	}
	return Hole{}, false
}

// Lift puts holes in place of the shape's literals, where any literal of the same kind would give the same plan.
// It returns the positions of the others, such as the 1 of ORDER BY 1: a plan holds only while they stay the same.
// The tree may be used only once PostgreSQL has accepted the text, which rules out a parameter with a hole's number.
func Lift(tree *pg.Node, shape *Shape) (pinned []int) {
	l := lifter{shape: shape, lifted: make([]bool, len(shape.Literals)), fixed: map[*pg.Node]bool{}}
	Walk(tree, l.visit)
	for i, lifted := range l.lifted {
		if !lifted {
			pinned = append(pinned, i)
		}
	}
	return pinned
}

type lifter struct {
	shape  *Shape
	lifted []bool
	fixed  map[*pg.Node]bool // constants that are syntax, or that the binder reads
}

func (l *lifter) visit(m proto.Message) bool {
	switch m := m.(type) {
	case *pg.TypeName, *pg.XmlExpr, *pg.JsonTablePathSpec, *pg.CTECycleClause, *pg.DefElem:
		return false
	case *pg.SortBy:
		l.fixOrdinals(m.Node)
	case *pg.SelectStmt:
		l.fixOrdinals(m.GroupClause...)
		l.fixOrdinals(m.DistinctClause...)
	case *pg.TypeCast:
		// char 'abc' has no length, and no cast can say so.
		if _, name := SplitName(m.TypeName.Names); (name == "bpchar" || name == "bit") && m.TypeName.Typmods == nil {
			l.fixed[m.Arg] = true
		}
	case *pg.FuncCall:
		if _, name := SplitName(m.Funcname); len(m.Args) > 0 && slices.Contains(firstArgumentIsAName, name) {
			l.fixed[m.Args[0]] = true
		}
	case *pg.Node:
		if l.fixed[m] {
			return false
		}
		if constant := m.GetAConst(); constant != nil {
			l.lift(m, int(constant.Location))
			return false
		}
	}
	return true
}

var firstArgumentIsAName = []string{"extract", "nextval", "currval", "setval", "set_config"}

func (l *lifter) fixOrdinals(items ...*pg.Node) {
	for _, item := range items {
		l.fixed[item] = item.GetAConst() != nil
		l.fixOrdinals(item.GetGroupingSet().GetContent()...)
		l.fixOrdinals(item.GetRowExpr().GetArgs()...)
	}
}

// lift replaces the constant at location, if a literal gave it. The parser folds a minus into a number.
func (l *lifter) lift(constant *pg.Node, location int) {
	i, exact := slices.BinarySearchFunc(l.shape.Literals, location, func(literal Literal, at int) int {
		return int(literal.start) - at
	})
	if location < 0 || i == len(l.shape.Literals) {
		return
	}
	hole := Hole{LiteralHole, i}.Node()
	if !exact {
		before := l.shape.Text[location:l.shape.Literals[i].start]
		if before[0] != '-' || len(bytes.TrimSpace(before)) != 1 {
			return
		}
		hole = pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, Names("-"), nil, hole, nowhere)
	}
	constant.Node, l.lifted[i] = hole.Node, true
}
