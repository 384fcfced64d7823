package stage

import (
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
)

// A Constant is an argument that can be sent to a partition as it was written.
type Constant struct {
	// Hole is a literal or a parameter. If it is nil, Text is the value, and that is nil for NULL.
	Hole    *parser.Hole
	Negated bool
	Text    []byte
	// Joined, if set, takes their place: it holds the strings and integers that || makes the value of.
	Joined []Constant
	// Integer is true for one of those that is a number.
	Integer bool
}

// constants returns the arguments of a call if none needs more than its type's input function.
func (s *stager) constants(f *plproxy.Function, args []*pg.Node) ([]Constant, bool) {
	constants := make([]Constant, len(args))
	for i, arg := range args {
		var ok bool
		if constants[i], ok = s.constant(arg, f.Arguments[i].Type); !ok && f.Arguments[i].OID == pgtype.TextOID {
			constants[i].Joined, ok = s.pieces(arg)
		}
		if !ok || !f.Arguments[i].BuiltIn() || slices.Contains(f.Split, i) {
			return nil, false
		}
	}
	return constants, true
}

func (s *stager) constant(n *pg.Node, to plproxy.Type) (c Constant, ok bool) {
	n = uncast(n, to)
	if minus := n.GetAExpr(); minus != nil && minus.Lexpr == nil && slices.Equal(parser.Strings(minus.Name), []string{"-"}) {
		n, c.Negated = minus.Rexpr, true
	}
	family, _ := datum.FamilyOf(to.OID)
	fractional := family == datum.Numeric || to.OID == pgtype.Float8OID
	hole, isHole := parser.HoleOf(n)
	switch constant := n.GetAConst(); {
	case constant.GetIsnull():
		return c, true
	case constant.GetBoolval() != nil:
		return Constant{Text: strconv.AppendBool(nil, constant.GetBoolval().Boolval)}, to.OID == pgtype.BoolOID
	case constant.GetIval() != nil:
		text := strconv.AppendInt(nil, int64(constant.GetIval().Ival), 10)
		return Constant{Text: text}, !c.Negated && (family == datum.Integer || fractional)
	case !isHole:
		return c, false
	case hole.Kind == parser.ParamHole:
		given, _ := datum.FamilyOf(s.params[hole.Index])
		return Constant{Hole: &hole}, !c.Negated && (s.params[hole.Index] == to.OID || family != 0 && given == family)
	case hole.Kind != parser.LiteralHole:
		return c, false
	}
	switch c.Hole = &hole; s.Shape.Literals[hole.Index].Kind {
	case parser.String:
		return c, !c.Negated
	case parser.Numeric:
		return c, fractional
	default:
		return c, family == datum.Integer || fractional
	}
}

// pieces returns the strings and integers of which an expression of type text is the concatenation, such as 'user' || $1.
func (s *stager) pieces(n *pg.Node) ([]Constant, bool) {
	text := plproxy.Type{OID: pgtype.TextOID, SQL: "pg_catalog.text"}
	if join := n.GetAExpr(); join.GetLexpr() != nil && s.Call(n) == nil && slices.Equal(parser.Strings(join.Name), []string{"||"}) {
		left, leftOK := s.pieces(join.Lexpr)
		right, rightOK := s.pieces(join.Rexpr)
		return append(left, right...), leftOK && rightOK
	}
	if piece, ok := s.constant(n, text); ok {
		return []Constant{piece}, true
	}
	piece, ok := s.constant(uncast(n, text), plproxy.Type{OID: pgtype.Int8OID, SQL: "pg_catalog.int8"})
	piece.Integer = true
	return []Constant{piece}, ok && piece.Hole != nil && !s.Untyped(piece.Hole.Node())
}

// uncast returns an expression without its cast to a type.
func uncast(n *pg.Node, to plproxy.Type) *pg.Node {
	if cast := n.GetTypeCast(); cast != nil && cast.TypeName.Typmods == nil && cast.TypeName.ArrayBounds == nil {
		if _, name := parser.SplitName(cast.TypeName.Names); to.SQL == "pg_catalog."+name || to.SQL == `pg_catalog."`+name+`"` {
			return cast.Arg
		}
	}
	return n
}
