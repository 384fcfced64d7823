package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// fragmentCost is the cost of one more request to a database, in rows moved.
const fragmentCost = 50

// A part is an uncorrelated level or a table.
type part struct {
	level *parser.Query
	table *Table
}

// ship lets a region run where its largest table is, by gathering the parts that are not there first and sending
// them along. It does so, and reports it, only if that moves fewer rows than gathering the large table would.
func (p *planner) ship(build func() *region) bool {
	r := build()
	if route, _ := p.place(r); route != nil || r.open || p.OneWave {
		return false
	}
	anchor := p.largest(r)
	if anchor == nil {
		return false
	}
	parts := p.foreignParts(r, anchor, false)
	for _, part := range parts {
		p.shipped[part] = true
	}
	route, _ := p.place(build())
	rows := 0.0
	for _, part := range parts {
		delete(p.shipped, part)
		rows += p.partRows(part)
	}
	if route == nil || slices.ContainsFunc(parts, p.slowToRescan) || !worthSending(rows, route, p.tableRows(anchor)) {
		return false
	}
	for _, part := range parts {
		p.shipPart(part)
	}
	return true
}

// slowToRescan reports whether a part is a table that a subquery would scan, with no index, once for each outer row.
func (p *planner) slowToRescan(of part) bool {
	if of.table == nil {
		return false
	}
	q := of.table.Source.Query
	return q.Rescanned() && q.SubLink.GetSubLinkType() != pg.SubLinkType_EXISTS_SUBLINK && p.tableRows(of.table) > fragmentCost
}

// worthSending reports whether sending some rows to a route's databases costs less than what it spares.
func worthSending(rows float64, to *Route, spared float64) bool {
	databases := 1
	if to.Anchor != nil {
		databases = to.Anchor.Distribution.Targets.Len()
	}
	return (rows+fragmentCost)*float64(databases) < spared
}

// largest returns the table on targets, among those that a region could run beside, that has most rows.
func (p *planner) largest(r *region) (largest *Table) {
	if len(r.tables)+len(r.ctes) < 2 && len(r.levels) < 2 {
		return nil
	}
	for _, t := range r.tables {
		if t.Relation == nil {
			continue
		}
		if t.Distribution != nil {
			if _, why := p.pathUp(r, t); why != "" {
				continue
			}
		}
		if largest == nil || p.tableRows(t) > p.tableRows(largest) {
			largest = t
		}
	}
	return largest
}

// foreignParts returns the parts that keep a region from running beside anchor, as far as they can be shipped.
// If anchor is whole, it is to run on any one copy, or with everyCopy on all.
func (p *planner) foreignParts(r *region, anchor *Table, everyCopy bool) (parts []part) {
	add := func(level *parser.Query, table *Table) {
		found := part{level: p.outermostShippable(level, r, anchor)}
		if found.level == nil && table != nil && p.shippable(table) {
			found.table = table
		}
		if found != (part{}) && !slices.Contains(parts, found) {
			parts = append(parts, found)
		}
	}
	up, choice := path{}, anchor.Candidates
	if anchor.Distribution != nil {
		up, _ = p.pathUp(r, anchor)
	}
	for _, t := range r.tables {
		switch both := choice.Intersect(t.Candidates); {
		case anchor.Distribution != nil && p.whyNotBeside(r, t, up) != "", anchor.Distribution == nil && (t.Distribution != nil || both.Empty() || everyCopy && both != choice):
			add(t.Source.Query, t)
		case anchor.Distribution == nil:
			choice = both
		}
	}
	several := anchor.Distribution != nil || everyCopy && choice.Len() > 1
	misfit := func(call *parser.Call) bool {
		return !p.places[call].Covers(choice) || several && (volatile(call) || !p.parallel(call))
	}
	unsteady := arbitrary
	if anchor.Distribution == nil {
		unsteady = p.seesOrder
	}
	for _, level := range p.Statement.Queries {
		shared := slices.Contains(r.ctes, level.CTE) && slices.ContainsFunc(level.CTE.Readers, func(s *parser.Source) bool { return !r.sources[s] })
		if r.levels[level] && (shared || !slices.Contains(up.levels, level) && (several && unsteady(level) || slices.ContainsFunc(level.Calls, misfit))) {
			add(level, nil)
		}
	}
	// A part inside another goes with it.
	parts = slices.DeleteFunc(slices.Clone(parts), func(inner part) bool {
		return slices.ContainsFunc(parts, func(outer part) bool {
			return outer != inner && outer.level != nil && (inner.level != nil && p.levelRegion(outer.level).levels[inner.level] ||
				slices.Contains(p.levelRegion(outer.level).tables, inner.table))
		})
	})
	// A CTE goes first, so that the parts which read it find it shipped.
	slices.SortStableFunc(parts, func(a, b part) int { return p.cteOrder(a) - p.cteOrder(b) })
	return parts
}

func (p *planner) cteOrder(of part) int {
	if of.level == nil || of.level.CTE == nil {
		return len(p.Statement.Queries)
	}
	return slices.Index(p.Statement.Queries, of.level)
}

// outermostShippable returns the largest level around q, inside a region, whose rows can be computed beforehand.
func (p *planner) outermostShippable(q *parser.Query, r *region, anchor *Table) (outermost *parser.Query) {
	for ; q != nil && q != r.top && r.levels[q]; q = q.Parent {
		inside := p.levelRegion(q)
		if slices.Contains(inside.tables, anchor) {
			break
		}
		patient := !slices.ContainsFunc(inside.tables, func(t *Table) bool { return t.Source.Lock != nil }) && !slices.ContainsFunc(inside.calls, parallelUnsafe)
		if p.gatherable(q) && !inside.open && p.sharedCTE(inside) == nil && !p.hasUntypedOutput(q) && (patient || p.forced) &&
			!slices.ContainsFunc(inside.tables, func(t *Table) bool { return t.Source.Query.Target == t.Source }) {
			outermost = q
		}
	}
	return outermost
}

// parallelUnsafe reports whether a call must wait until all fragments have finished.
func parallelUnsafe(call *parser.Call) bool {
	return call.Any(func(o *catalog.Overload) bool { return o.Parallel == "u" })
}

// shippable reports whether a table can be replaced by its rows with no change to the query around it.
func (p *planner) shippable(t *Table) bool {
	source := t.Source
	return source.Lock == nil && source != source.Query.Target && source.Node.GetRangeVar() != nil && !p.goneSources[source] &&
		!slices.ContainsFunc(source.Query.Refs, func(ref *parser.Ref) bool {
			return ref.Column.Source == source && (ref.Kind == parser.WholeRow || ref.Kind == parser.SystemOf || !p.forced && p.dependent(ref.Column, ref.Kind))
		})
}

// gatherPart gathers a part, wherever it is. What cannot run in one place is finished at home.
func (p *planner) gatherPart(of part) *Gather {
	if t := of.table; t != nil {
		q, items := t.Source.Query, []*parser.Source{t.Source}
		r := p.itemsRegion(q, items, nil)
		route, _ := p.place(r)
		p.gatherWithFilters(&Gather{Route: route, Level: q, Items: items, KeepsNames: true}, r)
		return p.gathers[len(p.gathers)-1]
	}
	obstacle := p.obstacle
	p.obstacle = ""
	route, order, limit := p.placeSorted(of.level)
	if route == nil {
		route = p.finishWithCTEs(of.level)
	}
	p.obstacle = obstacle
	g := &Gather{Route: route, Level: of.level, Order: order, Limit: limit}
	p.add(g, p.levelRegion(of.level))
	return g
}

// finishWithCTEs lets home run a level by itself, and so also the CTEs that it takes along.
func (p *planner) finishWithCTEs(q *parser.Query) *Route {
	ctes := p.levelRegion(q).ctes
	route := p.finishAtHome(q)
	for _, cte := range slices.Backward(ctes) {
		p.finishChild(cte.Query)
	}
	return route
}
