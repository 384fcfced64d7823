package planner

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// finishAtHome lets home run a level, and returns the route for that.
func (p *planner) finishAtHome(q *parser.Query) *Route {
	p.finish(q)
	route := &Route{Choice: atHome, Reason: p.obstacle}
	for _, t := range p.levelRegion(q).tables {
		if t.Relation == nil {
			route.Tables = append(route.Tables, t)
		}
	}
	return route
}

// finish gathers whatever in a level is not at home.
func (p *planner) finish(q *parser.Query) {
	if p.renamable(q) {
		p.gatherCluster(q)
	} else {
		for _, item := range q.From {
			p.gatherItem(item, false)
		}
	}
	// A CTE comes after all that may read it, since they may take it along.
	ctes := slices.DeleteFunc(slices.Clone(q.Children), func(child *parser.Query) bool { return child.CTE == nil })
	slices.Reverse(ctes)
	for _, child := range append(slices.Clone(q.Children[len(ctes):]), ctes...) {
		p.finishChild(child)
	}
	for _, call := range q.Calls {
		if !p.places[call].Has(mapping.Home) && !p.goneCalls[call] {
			p.refuse(fmt.Sprintf("%s runs only on its target, and this statement needs rows from elsewhere", call.Name),
				"Call it in a statement, a subquery or a FROM item of its own.")
		}
	}
}

func (p *planner) finishChild(q *parser.Query) {
	if !p.gone[q] && !p.gatherLevel(q) {
		p.finish(q)
	}
}

// gatherLevel gathers a whole subquery, and reports whether that leaves nothing more to do for it.
func (p *planner) gatherLevel(q *parser.Query) bool {
	if !p.remote(p.levelRegion(q)) {
		return true
	}
	branch := p.branchOf(q)
	if !p.gatherable(q) || p.hasUntypedOutput(q) && (branch == nil || !q.Listed()) {
		return false
	}
	route, order, limit := p.placeSorted(q)
	if route != nil {
		p.add(&Gather{Route: route, Level: q, Order: order, Limit: limit, Branch: branch}, p.levelRegion(q))
	}
	return route != nil
}

// gatherable reports whether a level can be replaced by its rows.
func (p *planner) gatherable(q *parser.Query) bool {
	return q.Select != nil && !q.Open && (q.CTE == nil || !q.CTE.Searches()) && !p.givesRecord(q)
}

// givesRecord reports whether a level gives a row of no named type, which PostgreSQL cannot read back.
func (p *planner) givesRecord(q *parser.Query) bool {
	return slices.ContainsFunc(q.Outputs, func(o parser.Output) bool {
		ref := p.Statement.Ref(o.Expr)
		return o.Expr.GetRowExpr() != nil || ref != nil && ref.Kind == parser.WholeRow && ref.Column.Source.Table == nil
	})
}

// hasUntypedOutput reports whether a level gives a constant whose type the statement around it decides.
func (p *planner) hasUntypedOutput(q *parser.Query) bool {
	return q.Reader == nil && q.CTE == nil && q.SubLink == nil &&
		slices.ContainsFunc(q.Outputs, func(o parser.Output) bool { return p.untyped(o.Expr) })
}

// untyped reports whether n is NULL or a quoted constant.
func (p *planner) untyped(n *pg.Node) bool {
	hole, _ := parser.HoleOf(n)
	return n.GetAConst().GetIsnull() || n.GetAConst().GetSval() != nil ||
		hole.Kind == parser.LiteralHole && p.Statement.Shape.Literals[hole.Index].Kind == parser.String
}

// add adds a gather that takes a region away from home.
func (p *planner) add(g *Gather, r *region) {
	if g.region, g.CTEs = r, r.ctes; g.Choice != atHome {
		g.Tables = r.tables
	}
	if r.fed || g.Choice == atHome && g.Items == nil {
		g.inputs = slices.Clone(p.gathers)
	}
	g.Taken = slices.DeleteFunc(slices.Clone(r.ctes), func(cte *parser.CTE) bool { return !r.levels[cte.Query] })
	p.gathers = append(p.gathers, g)
	for level := range r.levels {
		p.gone[level] = true
	}
	for source := range r.sources {
		p.goneSources[source] = true
	}
	for _, call := range r.calls {
		p.goneCalls[call], g.MayWrite = true, g.MayWrite || call.Any((*catalog.Overload).Writes)
	}
}

// gatherItem gathers an item of FROM if it can run as one, and otherwise the sides of its joins.
func (p *planner) gatherItem(item *parser.Source, renamable bool) {
	q, items := item.Query, []*parser.Source{item}
	if item == q.Target || item.Join != nil && item.Node == nil {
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
	case route != nil && (item.Table != nil || renamable && (item.Subquery() == nil || !p.givesRecord(item.Subquery()))):
		p.gatherWithFilters(&Gather{Route: route, Level: q, Items: items, KeepsNames: !renamable}, r)
	case item.Join != nil:
		renamable = renamable && plainJoin(item.Join)
		p.gatherItem(item.Left, renamable)
		p.gatherItem(item.Right, renamable)
	case item.Table != nil:
		p.refuse(fmt.Sprintf("the sample of %s cannot be taken on its targets", item.Table.Name), "Give TABLESAMPLE constant arguments.")
	}
}

// gatherWithFilters adds a gather of one item, with the conditions that no outer join comes between.
func (p *planner) gatherWithFilters(g *Gather, r *region) {
	for _, f := range p.filtersOn(g.Items[0]) {
		if p.Floor == "" && !f.nullable && !p.moved[f.condition] && p.movable(f.condition) && p.runsAlong(g, []*pg.Node{f.condition}) {
			g.Filters = append(g.Filters, f.condition)
		}
	}
	for _, condition := range g.Filters {
		p.moved[condition], g.Spent = true, append(g.Spent, condition)
		for _, ref := range p.Statement.Inspect(condition).Refs {
			if p.idle[ref] = true; ref.Kind == parser.ColumnOf {
				ref.Column.Source.Columns[ref.Column.Index].Uses--
			}
		}
	}
	if !g.KeepsNames {
		r = cmp.Or(p.groupEarly(g, r), r)
	}
	p.carry(g, r)
	p.add(g, r)
}

// plainJoin reports whether a join leaves the names of its sides' columns alone.
func plainJoin(join *pg.JoinExpr) bool {
	return join.Alias == nil && join.UsingClause == nil && !join.IsNatural
}

// movable reports whether a condition may be tested below the joins that it is written above.
func (p *planner) movable(condition *pg.Node) bool {
	contents := p.Statement.Inspect(condition)
	return contents.Queries == nil && !slices.ContainsFunc(contents.Calls, volatile) &&
		!slices.ContainsFunc(contents.Refs, func(ref *parser.Ref) bool { return !ref.Direct })
}

// runsAlong reports whether expressions can be evaluated where a gather runs, with its items alone.
func (p *planner) runsAlong(g *Gather, exprs []*pg.Node) bool {
	r := p.itemsRegion(g.Level, g.Items, slices.Concat(g.Filters, exprs))
	if g.Anchor != nil {
		return !r.open && p.sharedCTE(r) == nil && p.whyNotSplit(r, g.Anchor) == ""
	}
	route, _ := p.place(r)
	return route != nil && route.Anchor == nil && route.Choice.Covers(g.Choice)
}
