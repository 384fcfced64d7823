package planner

import (
	"cmp"
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// narrowGathers keeps each gather from fetching rows that nothing outside it can match.
// A column that bounds one of its own may be compared with constants, or be in a smaller gather.
func (sp *spreader) narrowGathers() {
	if sp.options.Floor != "" {
		return
	}
	for _, g := range slices.Clone(sp.gathers) {
		if g.Choice == atHome || g.Changes() {
			continue
		}
		for column, ref := range sp.narrowable(g) {
			for bound := range sp.bounding(column, func(other parser.Column) bool { return sp.sameEquality(column, other) }) {
				if !g.region.sources[bound.Source] {
					g.Narrowings = append(g.Narrowings, sp.comparisonsFor(g, column, ref, bound)...)
					sp.narrowByKeys(g, column, ref, bound)
				}
			}
		}
	}
}

// narrowable yields the columns of a gather's tables that WHERE can test, each with a reference to it.
func (an *analysis) narrowable(g *Gather) iter.Seq2[parser.Column, *pg.Node] {
	return func(yield func(parser.Column, *pg.Node) bool) {
		for _, t := range g.region.tables {
			source, reachable := t.Source, t.Source.Nameable() && t.Source.Query.Select != nil
			for side := source; side.Parent != nil && !g.replaces(side); side = side.Parent {
				reachable = reachable && !paddedBy(side)
			}
			for i, column := range source.Columns {
				if !reachable || column.Uses == 0 {
					continue
				}
				if !yield(parser.Column{Source: source, Index: i}, parser.ColumnRef(source.Alias, column.Name)) {
					return
				}
			}
		}
	}
}

// sameEquality reports whether two columns have one type, or one family, and so the same equality.
func (an *analysis) sameEquality(a, b parser.Column) bool {
	x, y := an.columnDefinition(a), an.columnDefinition(b)
	family, isKey := datum.FamilyOf(x.Type)
	return y != nil && x.Deterministic && y.Deterministic && (x.Type == y.Type || isKey && an.hasFamily(b, family))
}

// comparisonsFor repeats, for a column of a gather, the comparisons between constants and a column that bounds it.
func (an *analysis) comparisonsFor(g *Gather, column parser.Column, ref *pg.Node, bound parser.Column) (found []Narrowing) {
	own := column.Definition()
	for _, f := range an.filtersOn(bound.Source) {
		e := f.condition.GetAExpr()
		if e == nil || !an.Statement.IsColumn(e.Lexpr, bound) || !an.isConstant(e.Rexpr) || e.Rexpr.GetAConst().GetIsnull() {
			continue
		}
		// A quoted constant takes the column's type, and order depends on the column's collation.
		sameConstant := own.Type == an.columnDefinition(bound).Type || !an.hasUntyped(e.Rexpr)
		if sameConstant && (comparesEquality(e) || comparesOrder(e) && !own.Collatable) && an.callsRunAt(g, f.condition) {
			found = append(found, Narrowing{Level: column.Source.Query, Condition: pg.MakeAExprNode(e.Kind, e.Name, ref, e.Rexpr, 0)})
		}
	}
	return found
}

// comparesEquality reports whether e is =, IN or = ANY.
func comparesEquality(e *pg.A_Expr) bool {
	return operator(e.Name) == "=" &&
		(e.Kind == pg.A_Expr_Kind_AEXPR_OP || e.Kind == pg.A_Expr_Kind_AEXPR_IN || e.Kind == pg.A_Expr_Kind_AEXPR_OP_ANY)
}

func comparesOrder(e *pg.A_Expr) bool {
	return e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN || e.Kind == pg.A_Expr_Kind_AEXPR_OP && isOrdering(operator(e.Name))
}

func (an *analysis) hasUntyped(n *pg.Node) bool {
	return an.Statement.Untyped(n) || slices.ContainsFunc(n.GetList().GetItems(), an.Statement.Untyped)
}

// callsRunAt reports whether all of a gather's databases can make the calls in an expression.
func (an *analysis) callsRunAt(g *Gather, n *pg.Node) bool {
	foreign := func(call *parser.Call) bool { return !an.callPlaces[call].Covers(g.databases()) }
	return !slices.ContainsFunc(an.Statement.Inspect(n).Calls, foreign)
}

// narrowByKeys sends the values of a bounding column along, if they are far fewer than the rows that they could spare.
// A small table at home is gathered for the purpose, so that it is still read only once.
func (sp *spreader) narrowByKeys(g *Gather, column parser.Column, ref *pg.Node, bound parser.Column) {
	if _, isKey := datum.FamilyOf(column.Definition().Type); !isKey || sp.options.OneWave || sp.plan.Effects.Writes || g.Limit != nil ||
		slices.ContainsFunc(g.Narrowings, func(n Narrowing) bool { return n.From != nil }) {
		return
	}
	worth := func(keys float64) bool {
		size := sp.estimates.size(sp.tables[column.Source])
		values := sp.estimates.distinctOf(column)
		return keys < values && worthSending(keys, g.Route, min(size.Rows, sp.estimates.gatherRows(g))*(1-keys/values))
	}
	if t := sp.tables[bound.Source]; t != nil && t.Relation == nil && sp.shippable(t) && worth(sp.estimates.tableRows(t)) {
		sp.gatherPart(part{table: t})
	}
	for _, from := range sp.gathers {
		n := Narrowing{Level: column.Source.Query, Column: ref, From: from, Key: from.carrying(bound)}
		if from.Items == nil {
			n.Output = slices.IndexFunc(from.Level.Outputs, func(o parser.Output) bool {
				return sp.Statement.IsColumn(o.Expr, bound) && !sp.unusedRefs[sp.Statement.Ref(o.Expr)]
			})
		}
		if hasBound := n.Key != nil || from.Items == nil && n.Output >= 0; !hasBound || from.needs(g) {
			continue
		}
		if keys := cmp.Or(from.rows, sp.estimates.gatherRows(from)); worth(keys) {
			g.Narrowings = append(g.Narrowings, n)
			g.inputs = append(g.inputs, from)
			g.rows = sp.estimates.gatherRows(g) * keys / sp.estimates.distinctOf(column)
			return
		}
	}
}
