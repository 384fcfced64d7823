package planner

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// A Lookup says that only the gathered rows whose Key equals Outer are wanted.
// Cast to the built-in Type, values that are equal have one hash.
type Lookup struct {
	Key   *Carried
	Outer *pg.Node
	Type  string
}

// hashedAs gives, for a column's type, one that holds its values and compares them as it does.
var hashedAs = map[uint32]string{
	pgtype.Int2OID: "int8", pgtype.Int4OID: "int8", pgtype.Int8OID: "int8", pgtype.NumericOID: "numeric",
	pgtype.Float4OID: "float8", pgtype.Float8OID: "float8", pgtype.TextOID: "text", pgtype.VarcharOID: "text", pgtype.BPCharOID: "bpchar",
	pgtype.DateOID: "date", pgtype.TimeOID: "time", pgtype.TimestampOID: "timestamp", pgtype.TimestamptzOID: "timestamptz",
	pgtype.IntervalOID: "interval", pgtype.UUIDOID: "uuid", pgtype.ByteaOID: "bytea", pgtype.InetOID: "inet",
}

var literalsHashedAs = map[parser.LiteralKind]string{parser.Integer: "int8", parser.Numeric: "numeric"}

// lookupFor returns what spares home from scanning a gather's rows once for each row of an outer level, or nil.
// PostgreSQL makes a join of EXISTS by itself.
func (pl *placer) lookupFor(g *Gather) *Lookup {
	if g.Level.InExists() || g.Level.SelfContained() {
		return nil
	}
	for _, condition := range g.Cluster.Conditions {
		inner, outer := pl.correlation(condition, g.Level)
		column, _ := pl.Statement.Column(inner)
		key := g.carrying(column)
		if key == nil || operator(condition.GetAExpr().Name) != "=" {
			continue
		}
		if common := commonType(pl.hashedType(inner), pl.hashedType(outer)); common != "" {
			return &Lookup{key, outer, common}
		}
	}
	return nil
}

// commonType returns the one of two hashedTypes in which they are compared, or "".
func commonType(a, b string) string {
	switch {
	case a == b:
		return a
	case exactNumber(a) && exactNumber(b):
		return "numeric"
	}
	return ""
}

func exactNumber(hashed string) bool { return hashed == "int8" || hashed == "numeric" }

// hashedType returns what hashedAs gives for a column, for arithmetic on exact numbers, and for a time plus an interval.
// For any other expression it returns "".
func (an *analysis) hashedType(n *pg.Node) string {
	if column, ok := an.Statement.Column(n); ok {
		if definition := an.columnDefinition(column); definition != nil && definition.Deterministic {
			return hashedAs[definition.Type]
		}
		return ""
	}
	if hole, _ := parser.HoleOf(n); hole.Kind == parser.LiteralHole {
		return literalsHashedAs[an.Statement.Shape.Literals[hole.Index].Kind]
	}
	if cast := n.GetTypeCast(); cast != nil && cast.TypeName.ArrayBounds == nil && an.Statement.Inspect(n).Calls == nil {
		if _, name := parser.SplitName(cast.TypeName.Names); name == "interval" || keyTypes[name] == datum.Numeric {
			return name
		}
	}
	e := n.GetAExpr()
	if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || !slices.Contains([]string{"+", "-", "*", "/", "%"}, operator(e.Name)) {
		return ""
	}
	right := an.hashedType(e.Rexpr)
	left := right
	if e.Lexpr != nil {
		left = an.hashedType(e.Lexpr)
	}
	switch {
	case exactNumber(left):
		return commonType(left, right)
	case right == "interval" && (left == "timestamp" || left == "timestamptz"):
		return left
	}
	return ""
}

// correlation returns the sides of a comparison between an expression of level q and one of the levels around it, or nils.
func (pl *placer) correlation(condition *pg.Node, q *parser.Query) (inner, outer *pg.Node) {
	e := condition.GetAExpr()
	if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || e.Lexpr == nil || e.Lexpr.GetRowExpr() != nil {
		return nil, nil
	}
	op := operator(e.Name)
	if op != "=" && op != "<>" && !isOrdering(op) || !pl.repeatable(condition) || pl.Statement.Inspect(condition).Queries != nil {
		return nil, nil
	}
	notInner := func(ref *parser.Ref) bool { return ref.Level != q }
	notOuter := func(ref *parser.Ref) bool { return ref.Level == nil || ref.Level == q }
	for inner, outer := range fieldPairs(e.Lexpr, e.Rexpr) {
		if !slices.ContainsFunc(pl.Statement.Inspect(inner).Refs, notInner) &&
			!slices.ContainsFunc(pl.Statement.Inspect(outer).Refs, notOuter) {
			return inner, outer
		}
	}
	return nil, nil
}
