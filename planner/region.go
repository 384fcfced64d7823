package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// A region is a part of a statement that might run as one query: a whole level,
// or some items of a level's FROM with some of its expressions.
type region struct {
	top *parser.Query
	// items is nil for a whole level.
	items []*parser.Source
	// sorted is true if whoever reads a whole level applies its ORDER BY and LIMIT again.
	sorted bool

	levels  map[*parser.Query]bool // those wholly in it
	sources map[*parser.Source]bool
	refs    map[*parser.Ref]bool // those written at the top level, in a region of items
	readers []*parser.Source     // of CTEs that addCTEs has yet to look at
	tables  []*Table
	calls   []*parser.Call
	// ctes holds those that it reads and takes along, since they are defined outside it.
	ctes []*parser.CTE
	// readsShipped is true if it reads shipped rows.
	readsShipped bool
	// correlated is true if it refers to a column outside itself.
	correlated bool
}

func newRegion(top *parser.Query) *region {
	return &region{top: top, levels: map[*parser.Query]bool{}, sources: map[*parser.Source]bool{}, refs: map[*parser.Ref]bool{}}
}

func (pl *placer) levelRegion(q *parser.Query) *region {
	r := newRegion(q)
	pl.addLevel(r, q)
	r.correlated = !q.SelfContained()
	pl.addCTEs(r)
	return r
}

func (pl *placer) itemsRegion(q *parser.Query, items []*parser.Source, exprs []*pg.Node) *region {
	r := newRegion(q)
	r.items = items
	nodes := slices.Clone(exprs)
	for _, item := range items {
		pl.addSource(r, item)
		nodes = append(nodes, item.Node)
	}
	contents := pl.Statement.Inspect(nodes...)
	r.calls = append(r.calls, contents.Calls...)
	for _, sub := range contents.Queries {
		pl.addLevel(r, sub)
	}
	for _, ref := range contents.Refs {
		r.refs[ref] = true
		r.correlated = r.correlated || ref.Level != q
	}
	for _, ref := range q.Refs {
		r.correlated = r.correlated || r.hasRef(ref) && !r.provides(ref)
	}
	for level := range r.levels {
		r.correlated = r.correlated || !level.Within(q)
	}
	pl.addCTEs(r)
	return r
}

func (pl *placer) addLevel(r *region, q *parser.Query) {
	if pl.shipped[part{level: q}] {
		r.readsShipped = true
		return
	}
	if r.levels[q] {
		return
	}
	r.levels[q], r.calls = true, append(r.calls, q.Calls...)
	for _, item := range q.From {
		pl.addSources(r, item)
	}
	for _, child := range q.Children {
		if child.CTE == nil || !pl.gatheredLevels[child] || pl.shipped[part{level: child}] {
			pl.addLevel(r, child)
		}
	}
}

// addCTEs takes along the CTEs that the region reads from outside, and those that they read.
func (pl *placer) addCTEs(r *region) {
	for ; len(r.readers) > 0; r.readers = r.readers[1:] {
		q := r.readers[0].Subquery()
		if !r.levels[q] && !r.levels[q.Parent] && !slices.Contains(r.ctes, q.CTE) {
			r.ctes, r.correlated = append(r.ctes, q.CTE), r.correlated || !q.SelfContained()
			pl.addLevel(r, q)
		}
	}
	order := func(cte *parser.CTE) int { return slices.Index(pl.Statement.Queries, cte.Query) }
	slices.SortFunc(r.ctes, func(a, b *parser.CTE) int { return order(a) - order(b) })
}

// sharedCTE returns a CTE that the region would evaluate, and that something outside it reads too.
func (r *region) sharedCTE() *parser.CTE {
	for _, cte := range r.ctes {
		if r.levels[cte.Query] && r.readOutside(cte) {
			return cte
		}
	}
	if cte := r.top.CTE; r.items == nil && cte != nil && slices.ContainsFunc(cte.Readers, r.hasSource) {
		return cte // it reads itself
	}
	return nil
}

// addSource adds an item of the top level, with the levels written in it.
func (pl *placer) addSource(r *region, item *parser.Source) {
	pl.addSources(r, item)
	for leaf := range item.Leaves() {
		if sub := leaf.Subquery(); sub != nil && sub.CTE == nil {
			pl.addLevel(r, sub)
		}
	}
}

func (pl *placer) addSources(r *region, source *parser.Source) {
	r.sources[source] = true
	switch t, sub := pl.tables[source], source.Subquery(); {
	case pl.shipped[part{table: t}]:
		r.readsShipped = true
	case t != nil:
		r.tables = append(r.tables, t)
	case sub != nil && sub.CTE != nil:
		r.readers = append(r.readers, source)
	}
	if source.Join != nil {
		pl.addSources(r, source.Left)
		pl.addSources(r, source.Right)
	}
}

func (r *region) hasSource(source *parser.Source) bool { return r.sources[source] }

// readOutside reports whether something outside the region reads a CTE.
func (r *region) readOutside(cte *parser.CTE) bool {
	return slices.ContainsFunc(cte.Readers, func(reader *parser.Source) bool { return !r.sources[reader] })
}

// hasRef reports whether a reference is written in the region.
func (r *region) hasRef(ref *parser.Ref) bool { return r.refs[ref] || r.levels[ref.From] }

// provides reports whether a reference to the top level is to one of the region's sources.
func (r *region) provides(ref *parser.Ref) bool {
	if ref.Column.Source == nil {
		return !slices.ContainsFunc(r.top.Sources, func(s *parser.Source) bool { return s.Open && !r.sources[s] })
	}
	return r.sources[ref.Column.Source]
}

// needsTargets reports whether any of the region has to run elsewhere than at home.
func (an *analysis) needsTargets(r *region) bool {
	return slices.ContainsFunc(r.tables, func(t *Table) bool { return t.Relation != nil }) || slices.ContainsFunc(r.calls, an.onlyOnTargets)
}
