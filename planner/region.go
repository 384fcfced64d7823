package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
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
	// fed is true if it reads shipped rows.
	fed bool
	// open is true if it refers to a column outside itself.
	open bool
}

func newRegion(top *parser.Query) *region {
	return &region{top: top, levels: map[*parser.Query]bool{}, sources: map[*parser.Source]bool{}, refs: map[*parser.Ref]bool{}}
}

func (p *planner) levelRegion(q *parser.Query) *region {
	r := newRegion(q)
	p.addLevel(r, q)
	r.open = !q.SelfContained()
	p.addCTEs(r)
	return r
}

func (p *planner) itemsRegion(q *parser.Query, items []*parser.Source, exprs []*pg.Node) *region {
	r := newRegion(q)
	r.items = items
	nodes := slices.Clone(exprs)
	for _, item := range items {
		p.addSource(r, item)
		nodes = append(nodes, item.Node)
	}
	contents := p.Statement.Inspect(nodes...)
	r.calls = append(r.calls, contents.Calls...)
	for _, sub := range contents.Queries {
		p.addLevel(r, sub)
	}
	for _, ref := range contents.Refs {
		r.refs[ref] = true
		r.open = r.open || ref.Level != q
	}
	for _, ref := range q.Refs {
		r.open = r.open || r.hasRef(ref) && !r.provides(ref)
	}
	for level := range r.levels {
		r.open = r.open || !level.Within(q)
	}
	p.addCTEs(r)
	return r
}

func (p *planner) addLevel(r *region, q *parser.Query) {
	if p.shipped[part{level: q}] {
		r.fed = true
		return
	}
	if r.levels[q] {
		return
	}
	r.levels[q], r.calls = true, append(r.calls, q.Calls...)
	for _, item := range q.From {
		p.addSources(r, item)
	}
	for _, child := range q.Children {
		if child.CTE == nil || !p.gone[child] || p.shipped[part{level: child}] {
			p.addLevel(r, child)
		}
	}
}

// addCTEs takes along the CTEs that the region reads from outside, and those that they read.
func (p *planner) addCTEs(r *region) {
	for ; len(r.readers) > 0; r.readers = r.readers[1:] {
		q := r.readers[0].Subquery()
		if !r.levels[q] && !r.levels[q.Parent] && !slices.Contains(r.ctes, q.CTE) {
			r.ctes, r.open = append(r.ctes, q.CTE), r.open || !q.SelfContained()
			p.addLevel(r, q)
		}
	}
	order := func(cte *parser.CTE) int { return slices.Index(p.Statement.Queries, cte.Query) }
	slices.SortFunc(r.ctes, func(a, b *parser.CTE) int { return order(a) - order(b) })
}

// sharedCTE returns a CTE that the region would evaluate, and that something outside it reads too.
func (p *planner) sharedCTE(r *region) *parser.CTE {
	outside := func(reader *parser.Source) bool { return !r.sources[reader] }
	for _, cte := range r.ctes {
		if r.levels[cte.Query] && slices.ContainsFunc(cte.Readers, outside) {
			return cte
		}
	}
	if cte := r.top.CTE; r.items == nil && cte != nil && slices.ContainsFunc(cte.Readers, func(s *parser.Source) bool { return r.sources[s] }) {
		return cte // it reads itself
	}
	return nil
}

// addSource adds an item of the top level, with the levels written in it.
func (p *planner) addSource(r *region, item *parser.Source) {
	p.addSources(r, item)
	for leaf := range item.Leaves() {
		if sub := leaf.Subquery(); sub != nil && sub.CTE == nil {
			p.addLevel(r, sub)
		}
	}
}

func (p *planner) addSources(r *region, source *parser.Source) {
	r.sources[source] = true
	switch t, sub := p.tables[source], source.Subquery(); {
	case p.shipped[part{table: t}]:
		r.fed = true
	case t != nil:
		r.tables = append(r.tables, t)
	case sub != nil && sub.CTE != nil:
		r.readers = append(r.readers, source)
	}
	if source.Join != nil {
		p.addSources(r, source.Left)
		p.addSources(r, source.Right)
	}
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

// remote reports whether any of the region has to run elsewhere than at home.
func (p *planner) remote(r *region) bool {
	return slices.ContainsFunc(r.tables, func(t *Table) bool { return t.Relation != nil }) ||
		slices.ContainsFunc(r.calls, func(call *parser.Call) bool { return !p.places[call].Has(mapping.Home) })
}

// place returns where a region runs without moving rows, or else nil and the reason why it cannot.
func (p *planner) place(r *region) (*Route, string) {
	if r.open {
		return nil, "it refers to the query around it"
	}
	if p.sharedCTE(r) != nil {
		return nil, "a CTE is read in several places"
	}
	for level := range r.levels {
		if level.Select == nil {
			return nil, "it changes rows"
		}
	}
	var obstacle string
	for _, t := range r.tables {
		if t.Distribution == nil {
			continue
		}
		why := p.whyNotSplit(r, t)
		if why == "" {
			up, _ := p.pathUp(r, t)
			return &Route{Anchor: t, peers: up.peers(), Tables: r.tables, Reason: fmt.Sprintf("%s: %s", t.Name, t.Reason)}, ""
		}
		if obstacle == "" {
			obstacle = why
		}
	}
	if obstacle != "" {
		return nil, obstacle
	}
	return p.placeWhole(r)
}

// placeWhole places a region that has no distributed table.
func (p *planner) placeWhole(r *region) (*Route, string) {
	choice := mapping.Everywhere
	for _, t := range r.tables {
		if choice = choice.Intersect(t.Candidates); choice.Empty() {
			return nil, fmt.Sprintf("no database holds both %s and %s", r.tables[0].Name, t.Name)
		}
	}
	for _, call := range r.calls {
		// Home, which finishes the statement, may make such a call too.
		if choice = choice.Intersect(p.places[call]); choice.Empty() || !p.parallel(call) && p.places[call].Has(mapping.Home) {
			return nil, p.whyNotOnTargets(call)
		}
	}
	route := &Route{Choice: choice.Prefer(atHome), Tables: r.tables, Reason: "it reads no table"}
	if r.tables != nil {
		route.Choice, route.Reason = p.narrow(choice, r.tables)
	}
	return route, ""
}
