package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// pruneTables finds, for each distributed table, the conditions on its key and on the columns that equal it.
func (p *planner) pruneTables() {
	for _, t := range p.allTables {
		if t.Distribution == nil {
			continue
		}
		key, ok := t.key()
		if !ok {
			t.Reason = "its rows are spread round robin"
			continue
		}
		var conditions []Condition
		for column := range p.bounding(key, func(c parser.Column) bool { return p.hasFamily(c, t.Distribution.Family) }) {
			reader := conditionReader{p, t, column, t.Distribution}
			for _, f := range p.filtersOn(column.Source) {
				conditions = append(conditions, reader.read(f.condition, column == key && !f.nullable))
			}
		}
		t.Reason = fmt.Sprintf("a condition on %s chooses its targets", t.Key)
		t.Rows = and(conditions)
		if t.Rows == nil {
			t.Reason = fmt.Sprintf("no condition fixes %s", t.Key)
		}
	}
}

// A conditionReader finds what expressions say of one column, whose family is the distribution's.
type conditionReader struct {
	*planner
	table  *Table
	column parser.Column
	*mapping.Distribution
}

func (r conditionReader) is(n *pg.Node) bool { return r.Statement.IsColumn(n, r.column) }

// read returns what must be true of the column for n to be true, or nil.
// IS NULL counts only where a NULL is the table's own, and not an outer join's.
func (r conditionReader) read(n *pg.Node, ownNulls bool) Condition {
	switch x := n.Node.(type) {
	case *pg.Node_BoolExpr:
		parts := make([]Condition, len(x.BoolExpr.Args))
		for i, arg := range x.BoolExpr.Args {
			parts[i] = r.read(arg, ownNulls)
		}
		switch x.BoolExpr.Boolop {
		case pg.BoolExprType_AND_EXPR:
			return and(parts)
		case pg.BoolExprType_OR_EXPR:
			return or(parts)
		default:
		}
	case *pg.Node_NullTest:
		if ownNulls && x.NullTest.Nulltesttype == pg.NullTestType_IS_NULL && r.is(x.NullTest.Arg) {
			return isNull{}
		}
	case *pg.Node_AExpr:
		return r.comparison(x.AExpr)
	}
	return nil
}

func (r conditionReader) comparison(e *pg.A_Expr) Condition {
	switch op := operator(e.Name); {
	case e.Kind == pg.A_Expr_Kind_AEXPR_OP && op == "=":
		return r.equalsOne(e.Lexpr, e.Rexpr)
	case e.Kind == pg.A_Expr_Kind_AEXPR_IN && op == "=":
		return r.among(e.Lexpr, &e.Rexpr.GetList().Items)
	case e.Kind == pg.A_Expr_Kind_AEXPR_OP_ANY && op == "=" && r.is(e.Lexpr):
		if list := e.Rexpr.GetAArrayExpr(); list.GetElements() != nil && !slices.ContainsFunc(list.Elements, notHole) {
			return r.among(e.Lexpr, &list.Elements)
		}
		if array := r.compared(e.Rexpr, "[]"); array != nil {
			r.noteList(e.Lexpr, nil, []*Value{array})
			return inArray{array}
		}
	case r.Method.Hashes(), r.Family == datum.Text: // order says nothing of the place
	case e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN && r.is(e.Lexpr):
		ends := e.Rexpr.GetList().Items
		return and([]Condition{r.bound(">=", ends[0]), r.bound("<=", ends[1])})
	case e.Kind == pg.A_Expr_Kind_AEXPR_OP && r.is(e.Lexpr):
		return r.bound(op, e.Rexpr)
	case e.Kind == pg.A_Expr_Kind_AEXPR_OP && r.is(e.Rexpr) && e.Lexpr != nil:
		return r.bound(commuted[op], e.Lexpr)
	}
	return nil
}

func notHole(n *pg.Node) bool { return n.GetParamRef() == nil }

// equalsOne reads left IN (rights), where the sides may be rows.
func (r conditionReader) equalsOne(left *pg.Node, rights ...*pg.Node) Condition {
	choices := make([]Condition, len(rights))
	for i, right := range rights {
		for a, b := range fieldPairs(left, right) {
			if r.is(a) {
				if value := r.compared(b, ""); value != nil {
					choices[i] = equals{value}
				}
			}
		}
		if choices[i] == nil {
			return nil
		}
	}
	return or(choices)
}

func (r conditionReader) bound(op string, n *pg.Node) Condition {
	if !isOrdering(op) {
		return nil
	}
	switch value := r.compared(n, ""); {
	case value == nil:
		return nil
	case op[0] == '<':
		return between{high: value, highInclusive: op == "<="}
	default:
		return between{low: value, lowInclusive: op == ">="}
	}
}

// compared returns n as a value that the column, or with suffix "[]" an array of it, is compared with.
func (r conditionReader) compared(n *pg.Node, suffix string) *Value {
	if n.GetAConst().GetIsnull() { // transform_null_equals makes it mean IS NULL
		return nil
	}
	value := r.plan.addValue(r.valueOf(n, r.Family))
	if r.Statement.Untyped(n) && value != nil {
		value.TypeName = r.columnDefinition(r.column).PlainTypeName + suffix // a quoted constant takes the column's type
	}
	return value
}

// operator returns the name of an operator, unless it is explicitly another schema's.
func operator(name []*pg.Node) string {
	if schema, op := parser.SplitName(name); schema == "" || schema == "pg_catalog" {
		return op
	}
	return ""
}

// commuted gives, for each operator that compares by order, the one that says the same with the sides swapped.
var commuted = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}

func isOrdering(op string) bool { return commuted[op] != "" }
