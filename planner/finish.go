package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// finish lets home run a level, by gathering whatever in it is elsewhere.
func (p *planner) finish(q *parser.Query) {
	if p.renamable(q) {
		p.gatherCluster(q)
	} else {
		for _, item := range q.From {
			p.gatherItem(item, false)
		}
	}
	for _, child := range q.Children {
		if !p.gone[child] && !p.gatherLevel(child) {
			p.finish(child)
		}
	}
	for _, call := range q.Calls {
		if !p.places[call].Has(mapping.Home) && !p.goneCalls[call] {
			p.refuse(fmt.Sprintf("%s runs only on its target, and this statement needs rows from elsewhere", call.Name),
				"Call it in a statement, a subquery or a FROM item of its own.")
		}
	}
}

// gatherLevel gathers a whole subquery, and reports whether that leaves nothing more to do for it.
func (p *planner) gatherLevel(q *parser.Query) bool {
	r := p.levelRegion(q)
	if !p.remote(r) {
		return true
	}
	if q.Select == nil || q.Open || p.hasUntypedOutput(q) || q.CTE != nil && q.CTE.Searches() {
		return false
	}
	route, order, limit := p.placeSorted(q)
	if route != nil {
		p.add(&Gather{Route: route, Level: q, Order: order, Limit: limit}, r)
	}
	return route != nil
}

// hasUntypedOutput reports whether a level gives a constant whose type the statement around it decides.
func (p *planner) hasUntypedOutput(q *parser.Query) bool {
	return q.Reader == nil && q.CTE == nil && q.SubLink == nil && slices.ContainsFunc(q.Outputs, func(o parser.Output) bool {
		hole, ok := parser.HoleOf(o.Expr)
		return o.Expr.GetAConst().GetIsnull() || o.Expr.GetAConst().GetSval() != nil ||
			ok && hole.Kind == parser.LiteralHole && p.Shape.Literals[hole.Index].Kind == parser.String
	})
}

// add adds a gather that takes a region away from home.
func (p *planner) add(g *Gather, r *region) {
	p.gathers = append(p.gathers, g)
	for level := range r.levels {
		p.gone[level] = true
	}
	for _, call := range r.calls {
		p.goneCalls[call], g.MayWrite = true, g.MayWrite || call.Any((*catalog.Overload).Writes)
	}
}

// gatherItem gathers an item of FROM if it can run as one, and otherwise the sides of its joins.
// The conditions that go along stay at home too, since an outer join may come between.
func (p *planner) gatherItem(item *parser.Source, renamable bool) {
	q, items := item.Query, []*parser.Source{item}
	if item == q.Target || item.Join != nil && item.Node == nil && item.Right == q.Target {
		if item.Join != nil { // MERGE
			p.gatherItem(item.Left, false)
		}
		return
	}
	r := p.itemsRegion(q, items, nil)
	if !p.remote(r) {
		return
	}
	route, _ := p.place(r)
	switch {
	case route != nil && (renamable || item.Table != nil):
		g := &Gather{Route: route, Level: q, Items: items, KeepsNames: !renamable}
		for _, f := range p.filtersOn(item) {
			if p.Floor == "" && !f.nullable && p.duplicable(f.condition) && p.runsAlong(g, []*pg.Node{f.condition}) {
				g.Filters = append(g.Filters, f.condition)
			}
		}
		p.carry(g, r)
		p.add(g, r)
	case item.Join != nil:
		renamable = renamable && plainJoin(item.Join)
		p.gatherItem(item.Left, renamable)
		p.gatherItem(item.Right, renamable)
	case item.Table != nil:
		p.refuse(fmt.Sprintf("the sample of %s cannot be taken on its targets", item.Table.Name), "Give TABLESAMPLE constant arguments.")
	}
}

// plainJoin reports whether a join leaves the names of its sides' columns alone.
func plainJoin(join *pg.JoinExpr) bool {
	return join.Alias == nil && join.UsingClause == nil && !join.IsNatural
}

// duplicable reports whether a condition may be tested both on the targets and at home.
func (p *planner) duplicable(condition *pg.Node) bool {
	contents := p.Statement.Inspect(condition)
	return contents.Queries == nil && !slices.ContainsFunc(contents.Calls, volatile) &&
		!slices.ContainsFunc(contents.Refs, func(ref *parser.Ref) bool { return !ref.Direct })
}

// runsAlong reports whether expressions can be evaluated where a gather runs, with its items alone.
func (p *planner) runsAlong(g *Gather, exprs []*pg.Node) bool {
	r := p.itemsRegion(g.Level, g.Items, slices.Concat(g.Filters, exprs))
	if g.Anchor != nil {
		return !r.open && p.whyNotSplit(r, g.Anchor) == ""
	}
	route, _ := p.place(r)
	return route != nil && route.Anchor == nil && route.Choice.Covers(g.Choice)
}
