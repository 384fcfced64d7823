package compiler

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// maxPointLiterals keeps a bulk INSERT from being prepared.
const maxPointLiterals = 100

// A Point is a statement that finds each of its rows by a unique key, or only adds rows, and runs no user's code.
// One plan is then the best for all values, so a database may keep it prepared, and its work is small.
type Point struct {
	// Literals holds those that can be sent as parameters with no change of meaning, in the order of the text.
	Literals []BoundLiteral
	Hot      HotCounter
}

// A BoundLiteral is a literal that is compared with a column, or stored in one. So its type is known, and it can be a parameter.
type BoundLiteral struct {
	Position int
	Type     uint32
	// Family tells which values are valid for the type. MaxBytes, unless it is zero, is the length that surely fits the column.
	Family   datum.Family
	MaxBytes int
}

type pointReader struct {
	*parser.Statement
	params []uint32
	// fixed holds the columns that can have only one value, and found the tables that can give only one row.
	fixed map[parser.Column]bool
	found map[*parser.Source]bool
	point *Point
}

// pointOf returns nil unless a statement, whose parameters have the given types, is a point.
func pointOf(s *parser.Statement, params []uint32) *Point {
	q := s.Root
	if !isOneLevel(s) || len(s.Shape.Literals) > maxPointLiterals || slices.ContainsFunc(q.Sources, runsCode) {
		return nil
	}
	if slices.ContainsFunc(s.Calls, func(c *parser.Call) bool { return !plainCall(c, q) }) {
		return nil
	}
	r := pointReader{Statement: s, params: params, fixed: map[parser.Column]bool{}, found: map[*parser.Source]bool{}, point: &Point{}}
	if q.Node.GetInsertStmt() == nil && !r.findsAll(q) {
		return nil
	}
	for _, a := range q.Assignments {
		if a.Value != nil && a.Column >= 0 {
			r.bindStored(*a.Value, &q.Target.Table.Columns[a.Column])
		}
	}
	slices.SortFunc(r.point.Literals, func(a, b BoundLiteral) int { return cmp.Compare(a.Position, b.Position) })
	return r.point
}

// isOneLevel reports whether a statement is a plain SELECT, INSERT, UPDATE or DELETE with no other query in it.
func isOneLevel(s *parser.Statement) bool {
	q := s.Root
	if len(s.Queries) > 1 || q.Node != s.Tree || q.Node.GetMergeStmt() != nil || q.Node.GetCallStmt() != nil {
		return false
	}
	return q.Select.GetIntoClause() == nil && q.Select.GetValuesLists() == nil
}

// runsCode reports whether using a source may run code, which could take long or read the statement's text.
func runsCode(source *parser.Source) bool {
	table, q := source.Table, source.Query
	switch {
	case table == nil, table.RowSecurity, source.Node.GetRangeTableSample() != nil:
		return true
	case source == q.Target:
		return table.Kind != "r" || table.RunsCode || table.Referenced && q.Node.GetDeleteStmt() != nil
	}
	return table.Kind != "r" && table.Kind != "p"
}

// plainCall reports whether a call is built in and, in a query, depends on nothing of the session but its settings.
func plainCall(call *parser.Call, q *parser.Query) bool {
	if q.Target != nil && (call.Is(catalog.Sequence) || call.Is(catalog.Clock)) {
		return true
	}
	return call.Identity == "" && call.Class == catalog.Portable && !call.Any(func(o *catalog.Overload) bool {
		portable := o.BuiltIn() && o.Class() == catalog.Portable
		return !portable || o.ReturnsSet || o.Volatile() && q.Target == nil
	})
}

// findsAll reports whether the conditions fix a unique key of each table.
func (r *pointReader) findsAll(q *parser.Query) bool {
	for range q.Sources {
		for _, source := range q.Sources {
			if !r.found[source] {
				r.fix(source, q.Where)
				for side := source; side.Parent != nil && filters(side.Parent, side); side = side.Parent {
					r.fix(source, side.Parent.Join.Quals)
				}
				r.found[source] = slices.ContainsFunc(source.Table.UniqueKeys, func(key []string) bool { return r.covers(source, key) })
			}
		}
	}
	return !slices.ContainsFunc(q.Sources, func(source *parser.Source) bool { return !r.found[source] })
}

// filters reports whether a join drops the rows of one side that fail its condition.
func filters(join, side *parser.Source) bool {
	kind := join.Join.Jointype
	return kind == pg.JoinType_JOIN_INNER || kind == pg.JoinType_JOIN_LEFT && side == join.Right
}

func (r *pointReader) covers(source *parser.Source, key []string) bool {
	for i, column := range source.Table.Columns {
		if slices.Contains(key, column.Name) && !r.fixed[parser.Column{Source: source, Index: i}] {
			return false
		}
	}
	return true
}

// fix notes the columns of a source that a condition makes equal to one value.
func (r *pointReader) fix(source *parser.Source, condition *pg.Node) {
	for _, conjunct := range parser.Conjuncts(condition) {
		e := conjunct.GetAExpr()
		if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || e.Lexpr == nil || !slices.Equal(parser.Strings(e.Name), []string{"="}) {
			continue
		}
		for _, sides := range [][2]*pg.Node{{e.Lexpr, e.Rexpr}, {e.Rexpr, e.Lexpr}} {
			if column, ok := r.Column(sides[0]); ok && column.Source == source && r.isOneValue(sides[1], column.Definition()) {
				r.fixed[column] = true
			}
		}
	}
}

// isOneValue reports whether n has one value, of a type that an index on a column can look up.
func (r *pointReader) isOneValue(n *pg.Node, column *catalog.Column) bool {
	if other, ok := r.Column(n); ok {
		return r.found[other.Source] && indexable(other.Definition().Type, column.Type)
	}
	hole, ok := parser.HoleOf(bare(n, column.Type))
	switch {
	case !ok:
		return false
	case hole.Kind == parser.ParamHole:
		return indexable(r.params[hole.Index], column.Type)
	}
	r.bind(hole.Index, column.Type, 0)
	kind := r.Shape.Literals[hole.Index].Kind
	return kind == parser.String || indexable(numberTypes[kind], column.Type) || column.Type == pgtype.NumericOID
}

func indexable(a, b uint32) bool {
	family, isKey := datum.FamilyOf(a)
	other, _ := datum.FamilyOf(b)
	return a == b || isKey && family == other
}

// bindStored binds a literal that is stored in a column, if the column is sure to accept it.
// PostgreSQL refuses a bad constant even if no row matches, and might not refuse a bad parameter.
func (r *pointReader) bindStored(n *pg.Node, column *catalog.Column) {
	if sum := n.GetAExpr(); sum.GetKind() == pg.A_Expr_Kind_AEXPR_OP && sum.Lexpr != nil {
		if operand, ok := r.Column(sum.Lexpr); ok && operand.Definition() != nil {
			if i, ok := literalIn(sum.Rexpr, 0); ok && r.Shape.Literals[i].Kind != parser.String {
				r.bind(i, operand.Definition().Type, 0)
			}
		}
		return
	}
	const header = 4 // of a modifier, before the length
	i, ok := literalIn(n, column.Type)
	switch {
	case !ok:
	case r.Shape.Literals[i].Kind == parser.String:
		r.bind(i, column.Type, max(int(column.Modifier)-header, 0))
	case column.Modifier < 0 && slices.Contains([]uint32{numberTypes[r.Shape.Literals[i].Kind], pgtype.NumericOID}, column.Type),
		column.Type == pgtype.Int8OID && r.Shape.Literals[i].Kind == parser.Integer:
		r.bind(i, column.Type, 0)
	}
}

var numberTypes = map[parser.LiteralKind]uint32{
	parser.Integer: pgtype.Int4OID, parser.Bigint: pgtype.Int8OID, parser.Numeric: pgtype.NumericOID,
}

// bind adds a literal that meets a column of a type, if the router can tell which values are valid.
func (r *pointReader) bind(position int, column uint32, maxBytes int) {
	literal := BoundLiteral{Position: position, Type: column, MaxBytes: maxBytes}
	family, _ := datum.FamilyOf(column)
	switch kind := r.Shape.Literals[position].Kind; {
	case slices.ContainsFunc(r.point.Literals, func(l BoundLiteral) bool { return l.Position == position }):
		return
	case kind != parser.String && (family == datum.Integer || family == datum.Numeric):
		literal.Type = numberTypes[kind]
		literal.Family, _ = datum.FamilyOf(literal.Type)
	case kind == parser.String && (family == datum.Text || family == datum.UUID):
		literal.Family = family
	case kind == parser.String && column == pgtype.BPCharOID:
		literal.Family = datum.Text
	default:
		return
	}
	r.point.Literals = append(r.point.Literals, literal)
}

func literalIn(n *pg.Node, column uint32) (position int, ok bool) {
	hole, ok := parser.HoleOf(bare(n, column))
	return hole.Index, ok && hole.Kind == parser.LiteralHole
}

var castNames = map[uint32]string{pgtype.UUIDOID: "uuid", pgtype.TextOID: "text", pgtype.VarcharOID: "varchar"}

// bare strips a value of its minus sign, or of a cast to the column's own type.
// It leaves the form uuid '...', which cannot take a parameter.
func bare(n *pg.Node, column uint32) *pg.Node {
	if e := n.GetAExpr(); e != nil && e.Lexpr == nil && slices.Equal(parser.Strings(e.Name), []string{"-"}) {
		return e.Rexpr
	}
	if cast := n.GetTypeCast(); cast != nil && cast.Location >= 0 && cast.TypeName.Typmods == nil && cast.TypeName.ArrayBounds == nil {
		if _, name := parser.SplitName(cast.TypeName.Names); name == castNames[column] {
			return cast.Arg
		}
	}
	return n
}
