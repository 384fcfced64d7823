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

// findLookup spares home from scanning a gather's rows once for each row of an outer level.
// PostgreSQL makes a join of EXISTS by itself.
func (p *planner) findLookup(g *Gather) {
	if g.Level.SubLink.GetSubLinkType() == pg.SubLinkType_EXISTS_SUBLINK || g.Level.SelfContained() {
		return
	}
	for _, condition := range g.Cluster.Conditions {
		inner, outer := p.correlation(condition, g.Level)
		column, _ := p.Statement.Column(inner)
		key := g.carrying(column)
		if key == nil || operator(condition.GetAExpr().Name) != "=" {
			continue
		}
		if common := commonType(p.hashedType(inner), p.hashedType(outer)); common != "" {
			g.Lookup = &Lookup{key, outer, common}
			return
		}
	}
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

// hashedType returns what hashedAs gives for a column, for arithmetic on exact numbers, and for a time that is shifted. Otherwise it is "".
func (p *planner) hashedType(n *pg.Node) string {
	if column, ok := p.Statement.Column(n); ok {
		if definition := p.definition(column); definition != nil && definition.Deterministic {
			return hashedAs[definition.Type]
		}
		return ""
	}
	if hole, _ := parser.HoleOf(n); hole.Kind == parser.LiteralHole {
		return map[parser.LiteralKind]string{parser.Integer: "int8", parser.Numeric: "numeric"}[p.Statement.Shape.Literals[hole.Index].Kind]
	}
	if cast := n.GetTypeCast(); cast != nil && cast.TypeName.ArrayBounds == nil && p.Statement.Inspect(n).Calls == nil {
		if _, name := parser.SplitName(cast.TypeName.Names); name == "interval" || keyTypes[name] == datum.Numeric {
			return name
		}
	}
	e := n.GetAExpr()
	if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || !slices.Contains([]string{"+", "-", "*", "/", "%"}, operator(e.Name)) {
		return ""
	}
	right := p.hashedType(e.Rexpr)
	left := right
	if e.Lexpr != nil {
		left = p.hashedType(e.Lexpr)
	}
	switch {
	case exactNumber(left):
		return commonType(left, right)
	case right == "interval" && (left == "timestamp" || left == "timestamptz"):
		return left
	}
	return ""
}
