package parser

import (
	"fmt"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/quote"
)

// nowhere is the location of a node that no text gave.
const nowhere = -1

// Names returns the nodes of a dotted name, or of a list of names.
func Names(parts ...string) []*pg.Node {
	nodes := make([]*pg.Node, len(parts))
	for i, part := range parts {
		nodes[i] = pg.MakeStrNode(part)
	}
	return nodes
}

// ColumnRef returns a reference to a column.
func ColumnRef(parts ...string) *pg.Node { return pg.MakeColumnRefNode(Names(parts...), nowhere) }

// Star returns the * of a select list.
func Star() *pg.Node { return pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, nowhere) }

// Item returns an item of a select list. Its name may be empty.
func Item(name string, value *pg.Node) *pg.Node {
	return pg.MakeResTargetNodeWithNameAndVal(name, value, nowhere)
}

// Number returns an integer constant.
func Number(n int) *pg.Node { return pg.MakeAConstIntNode(int64(n), nowhere) }

// Select returns a SELECT as a node. It fills in what the parser would.
func Select(s *pg.SelectStmt) *pg.Node {
	s.Op = max(s.Op, pg.SetOperation_SETOP_NONE)
	s.LimitOption = max(s.LimitOption, pg.LimitOption_LIMIT_OPTION_DEFAULT)
	return &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: s}}
}

// SelectAll returns SELECT * FROM items.
func SelectAll(items ...*pg.Node) *pg.SelectStmt {
	return &pg.SelectStmt{TargetList: []*pg.Node{Item("", Star())}, FromClause: items}
}

// SelectValue returns a SELECT of one expression.
func SelectValue(value *pg.Node) *pg.SelectStmt {
	return &pg.SelectStmt{TargetList: []*pg.Node{Item("", value)}}
}

// Subselect returns a query as an item of FROM.
func Subselect(query *pg.Node, alias *pg.Alias) *pg.Node {
	return &pg.Node{Node: &pg.Node_RangeSubselect{RangeSubselect: &pg.RangeSubselect{Subquery: query, Alias: alias}}}
}

// CTENode returns an item of WITH.
func CTENode(name string, query *pg.Node) *pg.Node {
	cte := &pg.CommonTableExpr{Ctename: name, Ctequery: query, Ctematerialized: pg.CTEMaterialize_CTEMaterializeDefault}
	return &pg.Node{Node: &pg.Node_CommonTableExpr{CommonTableExpr: cte}}
}

// Expr returns the expression that sql is, with args in place of $1, $2 and so on.
func Expr(sql string, args ...*pg.Node) (*pg.Node, error) {
	expr, err := ParseExpr(sql)
	if err != nil {
		return nil, err
	}
	WalkNodes(expr, func(n *pg.Node) bool {
		param := n.GetParamRef()
		if param != nil {
			n.Node = args[param.Number-1].Node
		}
		return param == nil
	})
	return expr, nil
}

// And returns the conjunction of conditions, or nil if there are none.
func And(conditions []*pg.Node) *pg.Node {
	switch len(conditions) {
	case 0:
		return nil
	case 1:
		return conditions[0]
	}
	return pg.MakeBoolExprNode(pg.BoolExprType_AND_EXPR, conditions, nowhere)
}

// RowOf returns the whole row of a source as one value. Unlike the bare name, no column can hide it.
func RowOf(alias string) *pg.Node {
	star := pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(alias), pg.MakeAStarNode()}, nowhere)
	return &pg.Node{Node: &pg.Node_CoalesceExpr{CoalesceExpr: &pg.CoalesceExpr{Args: []*pg.Node{star}}}}
}

// TypedRow returns the whole row of a subquery as a value of a composite type, which is given as SQL.
// It is NULL where an outer join found no row.
func TypedRow(alias, typeName string) (*pg.Node, error) {
	const typed = "CASE WHEN pg_catalog.num_nulls(%[1]s.*) = 0 THEN ROW(%[1]s.*)::%s END"
	return ParseExpr(fmt.Sprintf(typed, quote.Ident(alias), typeName))
}

// IsStar reports whether n is *, t.* or (value).*.
func IsStar(n *pg.Node) bool {
	return endsInStar(n.GetColumnRef().GetFields()) || endsInStar(n.GetAIndirection().GetIndirection())
}

// NumberedName returns c1, c2 and so on, for the column at a position that counts from zero.
func NumberedName(position int) string { return "c" + strconv.Itoa(position+1) }

// A Namer makes up names that nothing else in a statement has. Its zero value is ready.
type Namer struct{ made int }

// Fresh returns a new name that begins with stem, unless PostgreSQL might then cut it short.
func (n *Namer) Fresh(stem string) string {
	const maxStem = 40
	if len(stem) > maxStem {
		stem = "column"
	}
	n.made++
	return stem + "#" + strconv.Itoa(n.made)
}
