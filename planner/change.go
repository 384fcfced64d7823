package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// writesTarget reports whether a level changes a table that is not at home.
func (p *planner) writesTarget(q *parser.Query) bool {
	t := p.tables[q.Target]
	return t != nil && t.Relation != nil
}

// placeWrite has a write run where its table is. All else that it needs is there already, or is shipped there.
func (p *planner) placeWrite(q *parser.Query) *Route {
	t := p.tables[q.Target]
	route := &Route{Choice: t.Candidates, Reason: fmt.Sprintf("%s: %s", t.Name, t.Reason)}
	if t.Distribution != nil {
		route.Anchor = t
	}
	if t.Distribution != nil || t.writtenCopies() {
		route.Write = &Write{Table: t}
	}
	defer func(was bool) { p.forced = was }(p.forced)
	p.forced = true
	anchor, settled := t, []*Table(nil)
	switch {
	case p.movesRows(q):
		p.refuse(fmt.Sprintf("changing %s here could move rows of %s to another target", t.Key, t.Name),
			"Change it in an UPDATE of its own, or delete the rows and insert them.")
	case q.Where.GetCurrentOfExpr() != nil:
		p.refuse(fmt.Sprintf("WHERE CURRENT OF on %s needs a cursor whose current row is on one target", t.Name),
			"Declare the cursor FOR UPDATE over a table that is not copied, or find the row by its key.")
	case q.NewRows != nil:
		settled = p.placeNewRowsQuery(q, route)
	case t.Distribution == nil || q.Inserts == 0:
	case q.Node.GetInsertStmt() != nil:
		p.placeValues(q, route.Write)
	default:
		anchor = p.placeMergeSource(q, route)
	}
	p.bring(q, anchor)
	route.Tables = slices.Concat(settled, p.levelRegion(q).tables)
	if settled != nil {
		delete(p.shipped, part{level: q.NewRows})
	}
	return route
}

// movesRows reports whether a write may give a row another distribution key.
func (p *planner) movesRows(q *parser.Query) bool {
	key, keyed := p.tables[q.Target].key()
	return keyed && slices.ContainsFunc(q.Assignments, func(a parser.Assignment) bool {
		return a.Updates && a.Column == key.Index && (a.Value == nil || !p.keepsKey(*a.Value, key))
	})
}

// bring ships to a write's databases what they lack, and refuses the statement if that is not enough.
func (p *planner) bring(q *parser.Query, anchor *Table) {
	for _, part := range p.foreignParts(p.levelRegion(q), anchor, true) {
		p.shipPart(part)
	}
	if why := p.whyNotWritable(p.levelRegion(q), anchor); why != "" {
		p.refuse(fmt.Sprintf("this write cannot run on the targets of %s: %s", q.Target.Table.Name, why),
			"Compute that in a subquery or a CTE of its own, or in an earlier statement.")
	}
}

func (p *planner) shipPart(of part) *Gather {
	g := p.gatherPart(of)
	p.shipped[of] = true
	return g
}

// whyNotWritable returns "" if a region can run on all of anchor's databases, and does the same on each copy.
func (p *planner) whyNotWritable(r *region, anchor *Table) string {
	if p.sharedCTE(r) != nil {
		return "a CTE is read in several places"
	}
	if anchor.Distribution != nil {
		return p.whyNotSplit(r, anchor)
	}
	copied := anchor.Candidates.Len() > 1
	for _, t := range r.tables {
		if t.Distribution != nil || !t.Candidates.Covers(anchor.Candidates) {
			return fmt.Sprintf("%s is not whole there", t.Name)
		}
	}
	for _, call := range r.calls {
		switch {
		case !p.places[call].Covers(anchor.Candidates) || copied && !p.parallel(call):
			return p.whyNotOnTargets(call)
		case copied && volatile(call):
			return call.Name + " would give each copy another result"
		}
	}
	for level := range r.levels {
		if copied && p.seesOrder(level) {
			return "each copy might find its rows in another order"
		}
	}
	return ""
}

// placeValues sends each row of VALUES to its own target.
func (p *planner) placeValues(q *parser.Query, w *Write) {
	rows := max(len(q.Node.GetInsertStmt().SelectStmt.GetSelectStmt().GetValuesLists()), 1)
	switch keys := p.newKeys[w.Table]; {
	case w.Table.Key == "":
		w.Rows = make([]Condition, rows)
	case keys == nil:
		w.Rows = slices.Repeat([]Condition{isNull{}}, rows)
	case slices.ContainsFunc(keys, func(c Condition) bool { return c == nil }):
		p.refuse(fmt.Sprintf("the %s of a new row of %s is not known before the statement runs", w.Table.Key, w.Table.Name),
			"Use INSERT ... SELECT.")
	default:
		w.Rows = keys
	}
}

// placeNewRowsQuery plans the query of INSERT ... SELECT. If its rows are already where they belong, it stays
// in the statement, and its tables are returned. Otherwise its rows are gathered, and then dealt out or sent to all copies.
func (p *planner) placeNewRowsQuery(q *parser.Query, route *Route) (settled []*Table) {
	t, source := p.tables[q.Target], q.NewRows
	deal := &Deal{Distribution: t.Distribution}
	key, keyed := t.key()
	i := slices.IndexFunc(q.Assignments, func(a parser.Assignment) bool { return keyed && a.Column == key.Index && !a.Updates })
	p.shipSharedCTEs(source)
	firstComeWins := t.writtenCopies() && q.Node.GetInsertStmt().OnConflictClause != nil
	// The binder spells out no defaults beside a query whose columns it cannot list, and each copy would evaluate its own.
	ownDefaults := t.writtenCopies() && source.Open &&
		slices.ContainsFunc(t.Source.Table.Columns, func(c catalog.Column) bool { return c.Default != "" })
	switch {
	case t.Distribution == nil && !firstComeWins && !ownDefaults && p.whyNotWritable(p.levelRegion(source), t) == "":
		return nil
	case ownDefaults || !p.gatherable(source) || q.Node.GetInsertStmt().SelectStmt != source.Node || i >= 0 && q.Assignments[i].Value == nil && source.Listed():
		p.refuse(fmt.Sprintf("the router cannot tell which of the query's columns go where in %s", t.Name), "List the columns by name.")
		return nil
	case i >= 0:
		deal.Output, deal.TypeName = q.Assignments[i].Output, key.Definition().TypeName
		if anchor := p.besideKey(source, deal.Output, key); anchor != nil {
			settled, route.Anchor = p.levelRegion(source).tables, anchor
			route.Reason, p.shipped[part{level: source}] = "each new row is made on the target where it belongs", true
			return settled
		}
	}
	casts := map[int]string{}
	for _, a := range q.Assignments {
		if !a.Updates && a.Value != nil && p.untyped(*a.Value) {
			casts[a.Output] = t.Source.Table.Columns[a.Column].PlainTypeName
		}
	}
	if t.Candidates.Len() == 1 {
		p.leaveDefaults(q)
	}
	g := p.shipPart(part{level: source})
	if g.Casts = casts; t.Distribution != nil {
		p.deal(g, deal, route.Write)
	}
	return nil
}

// leaveDefaults takes out of INSERT's query the defaults that only the table's one target can evaluate.
func (p *planner) leaveDefaults(q *parser.Query) {
	insert, source := q.Node.GetInsertStmt(), q.NewRows
	for i, output := range slices.Backward(source.Outputs) {
		calls := p.Statement.Inspect(output.Expr).Calls
		if output.Name != parser.DefaultOutput || !slices.ContainsFunc(calls, func(call *parser.Call) bool { return !p.places[call].Has(mapping.Home) }) {
			continue
		}
		source.Select.TargetList = slices.DeleteFunc(source.Select.TargetList, func(item *pg.Node) bool { return item.GetResTarget().Val == output.Expr })
		source.Calls = slices.DeleteFunc(source.Calls, func(call *parser.Call) bool { return slices.Contains(calls, call) })
		source.Outputs, insert.Cols = slices.Delete(source.Outputs, i, i+1), slices.Delete(insert.Cols, i, i+1)
	}
}

// besideKey returns the co-located table, if there is one, on whose targets a query makes each row beside that row's key.
func (p *planner) besideKey(source *parser.Query, output int, key parser.Column) *Table {
	route, order, limit := p.placeSorted(source)
	if route == nil || route.Anchor == nil || order != nil || limit != nil || !p.storesAsItIs(source.Outputs[output].Expr, key, route.Anchor) ||
		!p.tellsTargetsApart(source.Outputs[output].Expr, source, route.Anchor) {
		return nil
	}
	return route.Anchor
}

// storesAsItIs reports whether a value is a column that would keep its place among anchor's partitions as a key.
func (p *planner) storesAsItIs(value *pg.Node, key parser.Column, anchor *Table) bool {
	column, ok := p.Statement.Column(value)
	return ok && anchor.Distribution == p.tables[key.Source].Distribution && p.hasFamily(column, anchor.Distribution.Family) &&
		(key.Definition().Modifier < 0 || key.Definition().Modifier == p.definition(column).Modifier)
}

// deal divides a gather's rows among a write's targets. If they still need sorting or cutting, home does that first.
func (p *planner) deal(g *Gather, deal *Deal, w *Write) {
	if g.Order != nil || g.Limit != nil {
		g = &Gather{Route: &Route{Choice: atHome, Reason: "ORDER BY or LIMIT spans targets"}, Level: g.Level}
		p.add(g, newRegion(g.Level))
	}
	g.Deal, w.Dealt = deal, g
}

// placeMergeSource plans a MERGE that inserts, so that each source row meets one target only: that of the key that it would match or add.
// It returns the table beside which the statement runs.
func (p *planner) placeMergeSource(q *parser.Query, route *Route) *Table {
	t, join := route.Write.Table, q.From[0]
	key, _ := t.key()
	value := p.mergeKey(q, key)
	column, ok := p.Statement.Column(value)
	for _, anchor := range p.levelRegion(q).tables {
		if ok && anchor != t && p.storesAsItIs(value, key, anchor) && p.tellsTargetsApart(value, q, anchor) && p.whyNotSplit(p.levelRegion(q), anchor) == "" {
			route.Anchor, route.Reason = anchor, "each source row is on the target where it can match"
			return anchor
		}
	}
	source := join.Left.Subquery()
	if !ok || column.Source != join.Left || source == nil || source.CTE != nil || !p.gatherable(source) {
		p.refuse(fmt.Sprintf("MERGE cannot tell on which target of %s a source row belongs", t.Name),
			"Join on the distribution key, and insert the source's column that it is joined to.")
		return t
	}
	p.shipSharedCTEs(source)
	p.deal(p.shipPart(part{level: source}), &Deal{t.Distribution, column.Index, key.Definition().TypeName}, route.Write)
	route.Write.Everywhere, p.dealt[q], t.Rows = join.Join.Jointype == pg.JoinType_JOIN_FULL, true, nil
	return t
}

// mergeKey returns the column of MERGE's source that ON equates with the key, and that each INSERT stores in it, or nil.
func (p *planner) mergeKey(q *parser.Query, key parser.Column) *pg.Node {
	for _, condition := range parser.Conjuncts(q.From[0].Join.Quals) {
		for own, other := range p.equated(condition) {
			column, plain := p.Statement.Column(other)
			stores := 0
			for _, a := range q.Assignments {
				if plain && !a.Updates && a.Column == key.Index && a.Value != nil && p.isColumn(*a.Value, column) {
					stores++
				}
			}
			if p.isColumn(own, key) && stores == q.Inserts {
				return other
			}
		}
	}
	return nil
}

// shipSharedCTEs computes beforehand the CTEs that a level shares with the rest of the statement.
func (p *planner) shipSharedCTEs(q *parser.Query) {
	for cte := p.sharedCTE(p.levelRegion(q)); cte != nil && cte.Query != q && p.gatherable(cte.Query); cte = p.sharedCTE(p.levelRegion(q)) {
		p.shipSharedCTEs(cte.Query)
		p.shipPart(part{level: cte.Query})
	}
}
