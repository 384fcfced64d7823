package planner

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// A Value is an expression that stays the same throughout one execution, read as a key of one family.
type Value struct {
	Index  int
	Family datum.Family
	// Plain is true if it is just Hole, or its negative, so that the router may be able to read it by itself.
	Plain, Negated bool
	Hole           parser.Hole
	// Stored is true if it is to be stored in a column, whose type may round or trim it.
	Stored bool
	// Otherwise home evaluates Expr, cast to TypeName unless that is empty.
	Expr     *pg.Node
	TypeName string
}

// Keys reads the values of one execution. It does not know a value that the key's family cannot hold exactly.
type Keys interface {
	// Key returns a value as a key, which is nil for NULL. It is valid until the execution ends.
	Key(*Value) (key []byte, known bool)
	// Elements does so for each element of an array.
	Elements(*Value) (keys [][]byte, known bool)
}

// valueOf returns n as a Value, or nil if it may differ from row to row, or if home cannot evaluate it alone.
func (an *analysis) valueOf(n *pg.Node, family datum.Family) *Value {
	v := &Value{Family: family, Expr: n}
	inner := n
	if cast := n.GetTypeCast(); cast != nil && keepsValue(cast.TypeName, family) {
		inner = cast.Arg
	}
	if minus := inner.GetAExpr(); minus != nil && minus.Lexpr == nil && operator(minus.Name) == "-" {
		inner, v.Negated = minus.Rexpr, true
	}
	v.Hole, v.Plain = parser.HoleOf(inner)
	if !v.Plain && !an.isConstant(n) {
		return nil
	}
	return v
}

// addValue gives a value, which may be nil, its place among the plan's, and returns it.
func (p *Plan) addValue(v *Value) *Value {
	if v != nil {
		v.Index = len(p.Values)
		p.Values = append(p.Values, v)
	}
	return v
}

// keepsValue reports whether a cast gives a type of the family, and changes no value that it accepts.
func keepsValue(to *pg.TypeName, family datum.Family) bool {
	schema, name := parser.SplitName(to.Names)
	return (schema == "" || schema == "pg_catalog") && to.Typmods == nil && family == keyTypes[name]
}

var keyTypes = map[string]datum.Family{
	"int2": datum.Integer, "int4": datum.Integer, "int8": datum.Integer, "numeric": datum.Numeric,
	"text": datum.Text, "varchar": datum.Text, "uuid": datum.UUID,
	"date": datum.Date, "timestamp": datum.Timestamp, "timestamptz": datum.Timestamptz,
}
