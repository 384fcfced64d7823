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
func (p *planner) narrowGathers() {
	if p.Floor != "" {
		return
	}
	for _, g := range slices.Clone(p.gathers) {
		if g.Choice == atHome || g.Changes() {
			continue
		}
		for column, ref := range p.narrowable(g) {
			for bound := range p.bounding(column, func(other parser.Column) bool { return p.comparable(column, other) }) {
				if !g.region.sources[bound.Source] {
					p.narrowByConstants(g, column, ref, bound)
					p.narrowByKeys(g, column, ref, bound)
				}
			}
		}
	}
}

// narrowable yields the columns of a gather's tables that WHERE can test, each with a reference to it.
func (p *planner) narrowable(g *Gather) iter.Seq2[parser.Column, *pg.Node] {
	return func(yield func(parser.Column, *pg.Node) bool) {
		for _, t := range g.region.tables {
			source, reachable := t.Source, t.Source.Nameable() && t.Source.Query.Select != nil
			for side := source; side.Parent != nil && !slices.Contains(g.Items, side); side = side.Parent {
				reachable = reachable && !paddedBy(side)
			}
			for i, column := range source.Columns {
				if reachable && column.Uses > 0 && !yield(parser.Column{Source: source, Index: i}, parser.ColumnRef(source.Alias, column.Name)) {
					return
				}
			}
		}
	}
}

// comparable reports whether two columns have one type, or one family, and so the same equality.
func (p *planner) comparable(a, b parser.Column) bool {
	x, y := p.definition(a), p.definition(b)
	family, isKey := datum.FamilyOf(x.Type)
	return y != nil && x.Deterministic && y.Deterministic && (x.Type == y.Type || isKey && p.hasFamily(b, family))
}

// narrowByConstants repeats, for a column, the comparisons between constants and a column that bounds it.
func (p *planner) narrowByConstants(g *Gather, column parser.Column, ref *pg.Node, bound parser.Column) {
	own := column.Definition()
	for _, f := range p.filtersOn(bound.Source) {
		e := f.condition.GetAExpr()
		if e == nil || !p.isColumn(e.Lexpr, bound) || !p.constant(e.Rexpr) || e.Rexpr.GetAConst().GetIsnull() || !p.callsRunAt(g, f.condition) {
			continue
		}
		op := operator(e.Name)
		equality := op == "=" && slices.Contains([]pg.A_Expr_Kind{pg.A_Expr_Kind_AEXPR_OP, pg.A_Expr_Kind_AEXPR_IN, pg.A_Expr_Kind_AEXPR_OP_ANY}, e.Kind)
		order := e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN || e.Kind == pg.A_Expr_Kind_AEXPR_OP && slices.Contains([]string{"<", "<=", ">", ">="}, op)
		// A quoted constant takes the column's type, and order depends on the column's collation.
		if (own.Type == p.definition(bound).Type || !p.quotes(e.Rexpr)) && (equality || order && !own.Collatable) {
			condition := pg.MakeAExprNode(e.Kind, e.Name, ref, e.Rexpr, 0)
			g.Narrowings = append(g.Narrowings, Narrowing{Level: column.Source.Query, Condition: condition})
		}
	}
}

func (p *planner) quotes(n *pg.Node) bool {
	return p.untyped(n) || slices.ContainsFunc(n.GetList().GetItems(), p.untyped)
}

func (p *planner) callsRunAt(g *Gather, n *pg.Node) bool {
	return !slices.ContainsFunc(p.Statement.Inspect(n).Calls, func(call *parser.Call) bool { return !p.places[call].Covers(g.databases()) })
}

// narrowByKeys sends the values of a bounding column along, if they are far fewer than the rows that they could spare.
// A small table at home is gathered for the purpose, so that it is still read only once.
func (p *planner) narrowByKeys(g *Gather, column parser.Column, ref *pg.Node, bound parser.Column) {
	if _, isKey := datum.FamilyOf(column.Definition().Type); !isKey || p.OneWave || p.plan.Effects.Writes || g.Limit != nil ||
		slices.ContainsFunc(g.Narrowings, func(n Narrowing) bool { return n.From != nil }) {
		return
	}
	worth := func(keys float64) bool {
		size := p.size(p.tables[column.Source])
		values := p.distinctOf(column)
		return keys < values && worthSending(keys, g.Route, min(size.Rows, p.gatherRows(g))*(1-keys/values))
	}
	if t := p.tables[bound.Source]; t != nil && t.Relation == nil && p.shippable(t) && worth(p.tableRows(t)) {
		p.gatherPart(part{table: t})
	}
	for _, from := range p.gathers {
		n := Narrowing{Level: column.Source.Query, Column: ref, From: from, Key: from.carrying(bound)}
		if from.Items == nil {
			n.Output = slices.IndexFunc(from.Level.Outputs, func(o parser.Output) bool {
				return p.isColumn(o.Expr, bound) && !p.idle[p.Statement.Ref(o.Expr)]
			})
		}
		if (n.Key != nil || from.Items == nil && n.Output >= 0) && !from.needs(g) && worth(cmp.Or(from.rows, p.gatherRows(from))) {
			g.Narrowings, g.inputs = append(g.Narrowings, n), append(g.inputs, from)
			g.rows = p.gatherRows(g) * cmp.Or(from.rows, p.gatherRows(from)) / p.distinctOf(column)
			return
		}
	}
}

// needs reports whether g is other, or waits for it.
func (g *Gather) needs(other *Gather) bool {
	return slices.Contains(inOrder(nil, g), other)
}

// gathersInOrder returns the gathers with each after those that it needs.
func (p *planner) gathersInOrder() (ordered []*Gather) {
	for _, g := range p.gathers {
		ordered = inOrder(ordered, g)
	}
	return ordered
}

func inOrder(ordered []*Gather, g *Gather) []*Gather {
	if slices.Contains(ordered, g) {
		return ordered
	}
	for _, input := range g.inputs {
		ordered = inOrder(ordered, input)
	}
	return append(ordered, g)
}
