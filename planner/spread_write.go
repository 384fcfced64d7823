package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// placeWrite has a write run where its table is. All else that it needs is there already, or is shipped there.
func (sp *spreader) placeWrite(q *parser.Query) *Route {
	t := sp.tables[q.Target]
	route := &Route{Choice: t.Candidates, Reason: fmt.Sprintf("%s: %s", t.Name, t.Reason)}
	if t.distributed() {
		route.Anchor = t
	}
	if t.distributed() || t.writtenCopies() {
		route.Write = &Write{Table: t}
	}
	defer func(was bool) { sp.mustShip = was }(sp.mustShip)
	sp.mustShip = true

	anchor, colocated := t, false
	switch {
	case sp.movesRows(q):
		sp.refuse(fmt.Sprintf("changing %s here could move rows of %s to another target", t.Key, t.Name),
			"Change it in an UPDATE of its own, or delete the rows and insert them.")
	case q.Where.GetCurrentOfExpr() != nil:
		sp.refuse(fmt.Sprintf("WHERE CURRENT OF on %s needs a cursor whose current row is on one target", t.Name),
			"Declare the cursor FOR UPDATE over a table that is not copied, or find the row by its key.")
	case q.NewRows != nil:
		colocated = sp.placeNewRowsQuery(q, route)
	case t.Distribution == nil || q.Inserts == 0:
	case q.Node.GetInsertStmt() != nil:
		sp.placeValues(q, route.Write)
	default:
		anchor = sp.placeMergeSource(q, route)
	}
	if colocated { // the query has its place, so the rest of the write is checked as if its rows were at hand
		query := part{level: q.NewRows}
		route.Tables = sp.levelRegion(q.NewRows).tables
		sp.shipped[query] = true
		defer delete(sp.shipped, query)
	}
	sp.shipForWrite(q, anchor)
	route.Tables = slices.Concat(route.Tables, sp.levelRegion(q).tables)
	return route
}

// shipForWrite ships to a write's databases what they lack, and refuses the statement if that is not enough.
func (sp *spreader) shipForWrite(q *parser.Query, anchor *Table) {
	for _, part := range sp.foreignParts(sp.levelRegion(q), anchor, onEveryCopy) {
		sp.shipPart(part)
	}
	if why := sp.whyNotWritable(sp.levelRegion(q), anchor); why != "" {
		sp.refuse(fmt.Sprintf("this write cannot run on the targets of %s: %s", q.Target.Table.Name, why),
			"Compute that in a subquery or a CTE of its own, or in an earlier statement.")
	}
}

// placeValues sends each row of VALUES to its own target.
func (sp *spreader) placeValues(q *parser.Query, w *Write) {
	rows := max(len(q.Node.GetInsertStmt().SelectStmt.GetSelectStmt().GetValuesLists()), 1)
	switch keys := w.Table.newRows; {
	case w.Table.Key == "":
		w.Rows = make([]Condition, rows)
	case keys == nil:
		w.Rows = slices.Repeat([]Condition{isNull{}}, rows)
	case slices.ContainsFunc(keys, func(c Condition) bool { return c == nil }):
		sp.refuse(fmt.Sprintf("the %s of a new row of %s is not known before the statement runs", w.Table.Key, w.Table.Name),
			"Use INSERT ... SELECT.")
	default:
		w.Rows = keys
	}
}

// placeNewRowsQuery plans the query of INSERT ... SELECT, and reports whether it makes each row on the target where that belongs.
// Unless the table's databases can run it, its rows are gathered, and then dealt out or sent to all copies.
func (sp *spreader) placeNewRowsQuery(q *parser.Query, route *Route) (colocated bool) {
	t, source, insert := sp.tables[q.Target], q.NewRows, q.Node.GetInsertStmt()
	sp.shipSharedCTEs(source)
	// Under ON CONFLICT the first of two rows wins, so all copies must get them in one order.
	orderMatters := t.writtenCopies() && insert.OnConflictClause != nil
	// The binder spells out no defaults beside a query whose columns it cannot list, and each copy would evaluate its own.
	ownDefaults := t.writtenCopies() && source.Open &&
		slices.ContainsFunc(t.Source.Table.Columns, func(c catalog.Column) bool { return c.Default != "" })
	if t.Distribution == nil && !orderMatters && !ownDefaults && sp.whyNotWritable(sp.levelRegion(source), t) == "" {
		return false
	}

	key, keyed := t.key()
	i := slices.IndexFunc(q.Assignments, func(a parser.Assignment) bool { return keyed && a.Column == key.Index && !a.Updates })
	keyUnknown := i >= 0 && q.Assignments[i].Value == nil && source.Listed()
	if ownDefaults || keyUnknown || !sp.gatherable(source) || insert.SelectStmt != source.Node {
		sp.refuse(fmt.Sprintf("the router cannot tell which of the query's columns go where in %s", t.Name), "List the columns by name.")
		return false
	}
	deal := &Deal{Distribution: t.Distribution}
	if i >= 0 {
		deal.Output, deal.TypeName = q.Assignments[i].Output, key.Definition().TypeName
		if anchor := sp.colocatedAnchor(source, deal.Output, key); anchor != nil {
			route.Anchor, route.Reason = anchor, "each new row is made on the target where it belongs"
			return true
		}
	}

	casts := sp.constantTypes(q)
	if t.Candidates.Len() == 1 {
		sp.leaveDefaults(q)
	}
	g := sp.shipPart(part{level: source})
	g.Casts = casts
	if t.distributed() {
		sp.dealRows(g, deal, route.Write)
	}
	return false
}

// constantTypes returns, by position, the types that an INSERT gives the untyped constants of its query.
func (an *analysis) constantTypes(insert *parser.Query) map[int]string {
	types := map[int]string{}
	for _, a := range insert.Assignments {
		if !a.Updates && a.Value != nil && an.Statement.Untyped(*a.Value) {
			types[a.Output] = insert.Target.Table.Columns[a.Column].PlainTypeName
		}
	}
	return types
}

// leaveDefaults takes out of INSERT's query the defaults that only the table's one target can evaluate.
func (sp *spreader) leaveDefaults(q *parser.Query) {
	insert, source := q.Node.GetInsertStmt(), q.NewRows
	for i, output := range slices.Backward(source.Outputs) {
		calls := sp.Statement.Inspect(output.Expr).Calls
		if output.Name != parser.DefaultOutput || !slices.ContainsFunc(calls, sp.onlyOnTargets) {
			continue
		}
		isOutput := func(item *pg.Node) bool { return item.GetResTarget().Val == output.Expr }
		source.Select.TargetList = slices.DeleteFunc(source.Select.TargetList, isOutput)
		source.Calls = slices.DeleteFunc(source.Calls, func(call *parser.Call) bool { return slices.Contains(calls, call) })
		source.Outputs = slices.Delete(source.Outputs, i, i+1)
		insert.Cols = slices.Delete(insert.Cols, i, i+1)
	}
}

// colocatedAnchor returns the table, if there is one, on whose targets a query makes each row beside the rows of that row's key.
func (sp *spreader) colocatedAnchor(source *parser.Query, keyOutput int, key parser.Column) *Table {
	route, order, limit := sp.placeSorted(source)
	if route == nil || route.Anchor == nil || order != nil || limit != nil {
		return nil
	}
	value := source.Outputs[keyOutput].Expr
	if !sp.storesAsItIs(value, key, route.Anchor) || !sp.tellsTargetsApart(value, source, route.Anchor) {
		return nil
	}
	return route.Anchor
}

// storesAsItIs reports whether a value is a column that would keep its place among anchor's partitions as a key.
func (an *analysis) storesAsItIs(value *pg.Node, key parser.Column, anchor *Table) bool {
	column, ok := an.Statement.Column(value)
	return ok && anchor.Distribution == an.tables[key.Source].Distribution && an.hasFamily(column, anchor.Distribution.Family) &&
		(key.Definition().Modifier < 0 || key.Definition().Modifier == an.columnDefinition(column).Modifier)
}

// dealRows divides a gather's rows among a write's targets. If they still need sorting or cutting, home does that first.
func (sp *spreader) dealRows(g *Gather, deal *Deal, w *Write) {
	if g.Order != nil || g.Limit != nil {
		g = &Gather{Route: &Route{Choice: atHome, Reason: "ORDER BY or LIMIT spans targets"}, Level: g.Level}
		sp.addGather(g, newRegion(g.Level))
	}
	g.Deal, w.Dealt = deal, g
}

// placeMergeSource plans a MERGE that inserts, so that each source row meets one target only: that of the key
// that it would match or add. It returns the table beside which the statement runs.
func (sp *spreader) placeMergeSource(q *parser.Query, route *Route) *Table {
	t, join := route.Write.Table, q.From[0]
	key, _ := t.key()
	value := sp.mergeKey(q, key)
	column, ok := sp.Statement.Column(value)
	for _, anchor := range sp.levelRegion(q).tables {
		if ok && anchor != t && sp.storesAsItIs(value, key, anchor) && sp.tellsTargetsApart(value, q, anchor) &&
			sp.whyNotSplit(sp.levelRegion(q), anchor) == "" {
			route.Anchor, route.Reason = anchor, "each source row is on the target where it can match"
			return anchor
		}
	}
	source := join.Left.Subquery()
	if !ok || column.Source != join.Left || source == nil || source.CTE != nil || !sp.gatherable(source) {
		sp.refuse(fmt.Sprintf("MERGE cannot tell on which target of %s a source row belongs", t.Name),
			"Join on the distribution key, and insert the source's column that it is joined to.")
		return t
	}
	sp.shipSharedCTEs(source)
	sp.dealRows(sp.shipPart(part{level: source}), &Deal{t.Distribution, column.Index, key.Definition().TypeName}, route.Write)
	route.Write.Everywhere = join.Join.Jointype == pg.JoinType_JOIN_FULL
	sp.dealtMerges[q] = true
	t.Rows = nil
	return t
}

// mergeKey returns the column of MERGE's source that ON equates with the key, and that each INSERT stores in it, or nil.
func (an *analysis) mergeKey(q *parser.Query, key parser.Column) *pg.Node {
	for _, condition := range parser.Conjuncts(q.From[0].Join.Quals) {
		for own, other := range an.equated(condition) {
			column, plain := an.Statement.Column(other)
			stores := 0
			for _, a := range q.Assignments {
				if plain && !a.Updates && a.Column == key.Index && a.Value != nil && an.Statement.IsColumn(*a.Value, column) {
					stores++
				}
			}
			if an.Statement.IsColumn(own, key) && stores == q.Inserts {
				return other
			}
		}
	}
	return nil
}
