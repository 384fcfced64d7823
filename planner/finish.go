package planner

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// finishAtHome lets home run a level, and returns the route for that.
func (sp *spreader) finishAtHome(q *parser.Query) *Route {
	sp.finish(q)
	route := &Route{Choice: atHome, Reason: sp.obstacle}
	for _, t := range sp.levelRegion(q).tables {
		if t.Relation == nil {
			route.Tables = append(route.Tables, t)
		}
	}
	return route
}

// finish gathers whatever in a level is not at home.
func (sp *spreader) finish(q *parser.Query) {
	if sp.renamable(q) {
		sp.gatherCluster(q)
	} else {
		for _, item := range q.From {
			sp.gatherItem(item, false)
		}
	}
	// A CTE comes after all that may read it, since they may take it along.
	ctes := slices.DeleteFunc(slices.Clone(q.Children), func(child *parser.Query) bool { return child.CTE == nil })
	slices.Reverse(ctes)
	for _, child := range append(slices.Clone(q.Children[len(ctes):]), ctes...) {
		sp.finishChild(child)
	}
	for _, call := range q.Calls {
		if sp.onlyOnTargets(call) && !sp.gatheredCalls[call] {
			sp.refuse(fmt.Sprintf("%s runs only on its target, and this statement needs rows from elsewhere", call.Name),
				"Call it in a statement, a subquery or a FROM item of its own.")
		}
	}
}

func (sp *spreader) finishChild(q *parser.Query) {
	if !sp.gatheredLevels[q] && !sp.gatherLevel(q) {
		sp.finish(q)
	}
}

// gatherLevel gathers a whole subquery, and reports whether that leaves nothing more to do for it.
func (sp *spreader) gatherLevel(q *parser.Query) bool {
	if !sp.needsTargets(sp.levelRegion(q)) {
		return true
	}
	branch := sp.branchOf(q)
	if !sp.gatherable(q) || sp.hasUntypedOutput(q) && (branch == nil || !q.Listed()) {
		return false
	}
	route, order, limit := sp.placeSorted(q)
	if route != nil {
		sp.addGather(&Gather{Route: route, Level: q, Order: order, Limit: limit, Branch: branch}, sp.levelRegion(q))
	}
	return route != nil
}

// gatherable reports whether a level can be replaced by its rows.
func (an *analysis) gatherable(q *parser.Query) bool {
	return q.Select != nil && !q.Open && (q.CTE == nil || !q.CTE.Searches()) && !an.givesRecord(q)
}

// givesRecord reports whether a level gives a row of no named type, which PostgreSQL cannot read back.
func (an *analysis) givesRecord(q *parser.Query) bool {
	return slices.ContainsFunc(q.Outputs, func(o parser.Output) bool {
		ref := an.Statement.Ref(o.Expr)
		return o.Expr.GetRowExpr() != nil || ref != nil && ref.Kind == parser.WholeRow && ref.Column.Source.Table == nil
	})
}

// hasUntypedOutput reports whether a level gives a constant whose type the statement around it decides.
func (an *analysis) hasUntypedOutput(q *parser.Query) bool {
	return q.Reader == nil && q.CTE == nil && q.SubLink == nil &&
		slices.ContainsFunc(q.Outputs, func(o parser.Output) bool { return an.Statement.Untyped(o.Expr) })
}

// gatherItem gathers an item of FROM if it can run as one, and otherwise the sides of its joins.
func (sp *spreader) gatherItem(item *parser.Source, renamable bool) {
	q, items := item.Query, []*parser.Source{item}
	if item.IsTarget() {
		return
	}
	if item.Join != nil && item.Node == nil { // MERGE's source and target
		sp.gatherItem(item.Left, false)
		return
	}
	r := sp.itemsRegion(q, items, nil)
	if !sp.needsTargets(r) {
		return
	}
	route, _ := sp.place(r)
	switch {
	case route != nil && (item.Table != nil || renamable && (item.Subquery() == nil || !sp.givesRecord(item.Subquery()))):
		sp.gatherWithFilters(&Gather{Route: route, Level: q, Items: items, KeepsNames: !renamable}, r)
	case item.Join != nil:
		renamable = renamable && plainJoin(item.Join)
		sp.gatherItem(item.Left, renamable)
		sp.gatherItem(item.Right, renamable)
	case item.Table != nil:
		sp.refuse(fmt.Sprintf("the sample of %s cannot be taken on its targets", item.Table.Name), "Give TABLESAMPLE constant arguments.")
	}
}

// gatherWithFilters adds a gather of one item, with the conditions that no outer join comes between.
func (sp *spreader) gatherWithFilters(g *Gather, r *region) {
	for _, f := range sp.filtersOn(g.Items[0]) {
		pushable := sp.options.Floor == "" && !f.nullable && !sp.pushedFilters[f.condition] && sp.movable(f.condition)
		if pushable && sp.runsAlong(g, []*pg.Node{f.condition}) {
			g.Filters = append(g.Filters, f.condition)
		}
	}
	for _, condition := range g.Filters {
		sp.pushedFilters[condition] = true
		g.PushedFilters = append(g.PushedFilters, condition)
		for _, ref := range sp.Statement.Inspect(condition).Refs {
			sp.dropRef(ref)
		}
	}
	if !g.KeepsNames {
		r = cmp.Or(sp.groupEarly(g, r), r)
	}
	sp.carryColumns(g, r)
	sp.addGather(g, r)
}

// plainJoin reports whether a join leaves the names of its sides' columns alone.
func plainJoin(join *pg.JoinExpr) bool {
	return join.Alias == nil && join.UsingClause == nil && !join.IsNatural
}

// movable reports whether a condition may be tested below the joins that it is written above.
func (an *analysis) movable(condition *pg.Node) bool {
	contents := an.Statement.Inspect(condition)
	return contents.Queries == nil && !contents.Volatile() &&
		!slices.ContainsFunc(contents.Refs, func(ref *parser.Ref) bool { return !ref.Direct })
}

// finishWithCTEs lets home run a level by itself, and so also the CTEs that it takes along.
func (sp *spreader) finishWithCTEs(q *parser.Query) *Route {
	ctes := sp.levelRegion(q).ctes
	route := sp.finishAtHome(q)
	for _, cte := range slices.Backward(ctes) {
		sp.finishChild(cte.Query)
	}
	return route
}
