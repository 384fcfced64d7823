package stage

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

// A guard is a condition on some expressions of the statement.
type guard struct {
	sql      string
	operands []*pg.Node
}

// guardsOn returns what the expressions on a path test before they evaluate its end.
// AND and OR count only if ordered, since PostgreSQL does not promise their order, though it keeps it.
func guardsOn(path []*pg.Node, ordered bool) (guards []guard) {
	for i := 0; i+1 < len(path); i++ {
		before := func(list []*pg.Node) []*pg.Node { return list[:max(0, slices.Index(list, path[i+1]))] }
		switch n := path[i].Node.(type) {
		case *pg.Node_CaseExpr:
			guards = append(guards, caseGuards(n.CaseExpr, path[i+1:])...)
		case *pg.Node_CoalesceExpr:
			for _, arg := range before(n.CoalesceExpr.Args) {
				guards = append(guards, guard{"pg_catalog.num_nulls($1) = 1", []*pg.Node{arg}})
			}
		case *pg.Node_BoolExpr:
			test := map[pg.BoolExprType]string{pg.BoolExprType_AND_EXPR: "$1 IS NOT FALSE", pg.BoolExprType_OR_EXPR: "$1 IS NOT TRUE"}
			for _, arg := range before(n.BoolExpr.Args) {
				if ordered {
					guards = append(guards, guard{test[n.BoolExpr.Boolop], []*pg.Node{arg}})
				}
			}
		case *pg.Node_FuncCall:
			if filter := n.FuncCall.AggFilter; ordered && filter != nil && filter != path[i+1] {
				guards = append(guards, guard{"$1 IS TRUE", []*pg.Node{filter}})
			}
		}
	}
	return guards
}

func caseGuards(c *pg.CaseExpr, below []*pg.Node) (guards []guard) {
	if below[0] == c.Arg {
		return nil
	}
	for _, branch := range c.Args {
		when := branch.GetCaseWhen()
		test := guard{"$1", []*pg.Node{when.Expr}}
		if c.Arg != nil {
			test = guard{"($1 = $2)", []*pg.Node{c.Arg, when.Expr}}
		}
		switch {
		case branch != below[0]:
			guards = append(guards, guard{test.sql + " IS NOT TRUE", test.operands})
		case below[1] == when.Result:
			return append(guards, guard{test.sql + " IS TRUE", test.operands})
		default:
			return guards
		}
	}
	return guards
}

// guarded returns an expression that is NULL, and evaluates nothing of value, unless the guards hold.
func (b *builder) guarded(guards []guard, value *pg.Node) *pg.Node {
	for _, g := range slices.Backward(guards) {
		value = b.expr("CASE WHEN $1 THEN $2 END", proto.CloneOf(b.expr(g.sql, g.operands...)), value)
	}
	return value
}

// computeGuard makes a column of the first operand of a call's guards that cannot be evaluated twice, if there is one.
func (b *builder) computeGuard(at *site) bool {
	for i, g := range at.guards {
		for _, operand := range g.operands {
			if !b.repeatable(operand) {
				operand.Node = b.output("guard", b.guarded(at.guards[:i], &pg.Node{Node: operand.Node})).Node
				return true
			}
		}
	}
	return false
}
