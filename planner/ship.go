package planner

import (
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// A part is an uncorrelated level or a table.
type part struct {
	level *parser.Query
	table *Table
}

// ship lets a region run where its largest table is, by gathering the parts that are not there first and sending
// them along. It does so, and reports it, only if that moves fewer rows than gathering the large table would.
func (sp *spreader) ship(build func(*placer) *region) bool {
	r := build(sp.placer)
	if route, _ := sp.place(r); route != nil || r.correlated || sp.options.OneWave {
		return false
	}
	anchor := sp.largest(r)
	if anchor == nil {
		return false
	}
	parts := sp.foreignParts(r, anchor, onAnyCopy)
	rows := 0.0
	for _, part := range parts {
		rows += sp.estimates.partRows(part)
	}
	trial := sp.assumingShipped(parts)
	route, _ := trial.place(build(trial))
	if route == nil || slices.ContainsFunc(parts, sp.estimates.slowToRescan) || !worthSending(rows, route, sp.estimates.tableRows(anchor)) {
		return false
	}
	for _, part := range parts {
		sp.shipPart(part)
	}
	return true
}

// largest returns the table on targets, among those that a region could run beside, that has most rows.
func (sp *spreader) largest(r *region) (largest *Table) {
	if len(r.tables)+len(r.ctes) < 2 && len(r.levels) < 2 {
		return nil
	}
	for _, t := range r.tables {
		if t.Relation == nil {
			continue
		}
		if t.Distribution != nil {
			if _, why := sp.pathUp(r, t); why != "" {
				continue
			}
		}
		if largest == nil || sp.estimates.tableRows(t) > sp.estimates.tableRows(largest) {
			largest = t
		}
	}
	return largest
}

// A copyUse says on which copies of a whole table a region is to run.
type copyUse bool

const (
	onAnyCopy   copyUse = false
	onEveryCopy copyUse = true
)

// foreignParts returns the parts that keep a region from running beside anchor, as far as they can be shipped.
// A CTE comes first, so that the parts which read it find it shipped.
func (pl *placer) foreignParts(r *region, anchor *Table, use copyUse) (parts []part) {
	add := func(found part) {
		if found != (part{}) && !slices.Contains(parts, found) {
			parts = append(parts, found)
		}
	}
	var up path
	if anchor.distributed() {
		up, _ = pl.pathUp(r, anchor)
	}
	tables, databases := pl.foreignTables(r, anchor, up, use)
	for _, t := range tables {
		if level := pl.outermostShippable(t.Source.Query, r, anchor); level != nil {
			add(part{level: level})
		} else if pl.shippable(t) {
			add(part{table: t})
		}
	}

	several := anchor.distributed() || use == onEveryCopy && databases.Len() > 1
	foreignCall := func(call *parser.Call) bool {
		return !pl.callPlaces[call].Covers(databases) || several && (call.Volatile() || !pl.runsInParallel(call))
	}
	variesByDatabase := pl.dependsOnRowOrder
	if anchor.distributed() {
		variesByDatabase = picksArbitraryRows
	}
	for _, level := range pl.Statement.Queries {
		if !r.levels[level] {
			continue
		}
		shared := slices.Contains(r.ctes, level.CTE) && r.readOutside(level.CTE)
		onPath := slices.Contains(up.levels, level)
		if shared || !onPath && (several && variesByDatabase(level) || slices.ContainsFunc(level.Calls, foreignCall)) {
			add(part{level: pl.outermostShippable(level, r, anchor)})
		}
	}

	outermost := slices.DeleteFunc(slices.Clone(parts), func(inner part) bool {
		return slices.ContainsFunc(parts, func(outer part) bool { return pl.encloses(outer, inner) })
	})
	slices.SortStableFunc(outermost, func(a, b part) int { return pl.cteOrder(a) - pl.cteOrder(b) })
	return outermost
}

// foreignTables returns the tables of a region whose rows are not beside anchor's, and the databases that hold the others.
func (pl *placer) foreignTables(r *region, anchor *Table, up path, use copyUse) (foreign []*Table, databases mapping.Set) {
	databases = anchor.Candidates
	for _, t := range r.tables {
		if anchor.distributed() {
			if pl.whyNotBeside(r, t, up) != "" {
				foreign = append(foreign, t)
			}
			continue
		}
		both := databases.Intersect(t.Candidates)
		if t.distributed() || both.Empty() || use == onEveryCopy && both != databases {
			foreign = append(foreign, t)
		} else {
			databases = both
		}
	}
	return foreign, databases
}

// encloses reports whether shipping one part takes another along.
func (pl *placer) encloses(outer, inner part) bool {
	if outer == inner || outer.level == nil {
		return false
	}
	r := pl.levelRegion(outer.level)
	return r.levels[inner.level] || slices.Contains(r.tables, inner.table)
}

func (an *analysis) cteOrder(of part) int {
	if of.level == nil || of.level.CTE == nil {
		return len(an.Statement.Queries)
	}
	return slices.Index(an.Statement.Queries, of.level)
}

// outermostShippable returns the largest level around q, inside a region, whose rows can be computed beforehand.
func (pl *placer) outermostShippable(q *parser.Query, r *region, anchor *Table) (outermost *parser.Query) {
	for ; q != nil && q != r.top && r.levels[q]; q = q.Parent {
		inside := pl.levelRegion(q)
		if slices.Contains(inside.tables, anchor) {
			break
		}
		writes := slices.ContainsFunc(inside.tables, func(t *Table) bool { return t.Source.IsTarget() })
		standsAlone := !inside.correlated && inside.sharedCTE() == nil && !pl.hasUntypedOutput(q) && !writes
		canRunEarly := !slices.ContainsFunc(inside.tables, (*Table).locked) && !slices.ContainsFunc(inside.calls, parallelUnsafe)
		if pl.gatherable(q) && standsAlone && (canRunEarly || pl.mustShip) {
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
func (pl *placer) shippable(t *Table) bool {
	source := t.Source
	if t.locked() || source.IsTarget() || source.Node.GetRangeVar() == nil || pl.gatheredSources[source] {
		return false
	}
	needsTheTable := func(ref *parser.Ref) bool {
		return ref.Column.Source == source &&
			(ref.Kind == parser.WholeRow || ref.Kind == parser.SystemOf || !pl.mustShip && pl.dependsOnGroupedKey(ref.Column, ref.Kind))
	}
	return !slices.ContainsFunc(source.Query.Refs, needsTheTable)
}

// gatherPart gathers a part, wherever it is. What cannot run in one place is finished at home.
func (sp *spreader) gatherPart(of part) *Gather {
	if t := of.table; t != nil {
		q, items := t.Source.Query, []*parser.Source{t.Source}
		r := sp.itemsRegion(q, items, nil)
		route, _ := sp.place(r)
		sp.gatherWithFilters(&Gather{Route: route, Level: q, Items: items, KeepsNames: true}, r)
		return sp.gathers[len(sp.gathers)-1]
	}
	obstacle := sp.obstacle
	sp.obstacle = ""
	route, order, limit := sp.placeSorted(of.level)
	if route == nil {
		route = sp.finishWithCTEs(of.level)
	}
	sp.obstacle = obstacle
	g := &Gather{Route: route, Level: of.level, Order: order, Limit: limit}
	sp.addGather(g, sp.levelRegion(of.level))
	return g
}

// shipPart gathers a part, and has its rows sent to whichever databases read it.
func (sp *spreader) shipPart(of part) *Gather {
	g := sp.gatherPart(of)
	sp.shipped[of] = true
	return g
}

// shipSharedCTEs computes beforehand the CTEs that a level shares with the rest of the statement.
func (sp *spreader) shipSharedCTEs(q *parser.Query) {
	for {
		cte := sp.levelRegion(q).sharedCTE()
		if cte == nil || cte.Query == q || !sp.gatherable(cte.Query) {
			return
		}
		sp.shipSharedCTEs(cte.Query)
		sp.shipPart(part{level: cte.Query})
	}
}
