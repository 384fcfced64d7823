package planner

import (
	"cmp"
	"math"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// renamable reports whether every reference to a level is known, so that its sources can be replaced by others.
func (sp *spreader) renamable(q *parser.Query) bool {
	return sp.options.Floor == "" && q.Select != nil && q.Listed() && !q.Unsure && !slices.ContainsFunc(q.Refs, func(ref *parser.Ref) bool {
		row := ref.Kind == parser.WholeRow || ref.Kind == parser.ExpandedRow
		return row && ref.Column.Source.Table == nil || ref.From.Open || ref.From.Select == nil
	})
}

// gatherCluster divides a level's inner-joined items into units that each run as one query, and gathers those.
func (sp *spreader) gatherCluster(q *parser.Query) {
	cluster := &Cluster{Conditions: parser.Conjuncts(q.Where)}
	for _, item := range q.From {
		sp.flatten(item, cluster)
	}
	// First try to ship enough for the items to run with their conditions, and then for the items alone.
	if len(cluster.Items) > 0 && !sp.ship(func(pl *placer) *region { return pl.itemsRegion(q, cluster.Items, cluster.Conditions) }) {
		sp.ship(func(pl *placer) *region { return pl.itemsRegion(q, cluster.Items, nil) })
	}
	if g := sp.placeUnit(q, cluster.Items); g != nil {
		sp.gatherUnit(g, cluster)
		return
	}
	// A distributed table comes first, so that the copied tables that it joins are read beside it.
	seeds := slices.Clone(cluster.Items)
	slices.SortStableFunc(seeds, func(a, b *parser.Source) int { return sp.placeCount(a) - sp.placeCount(b) })
	for _, seed := range seeds {
		if g := sp.placeUnit(q, []*parser.Source{seed}); g != nil && slices.Contains(cluster.Items, seed) {
			sp.gatherUnit(sp.growUnit(g, cluster), cluster)
		}
	}
	for _, item := range cluster.Items {
		sp.gatherItem(item, true)
	}
}

// flatten adds an item to a cluster, or if it is a plain inner join, its sides and its conditions.
func (sp *spreader) flatten(item *parser.Source, cluster *Cluster) {
	// A bare name in ON that means an outer level's column might mean another item's in WHERE.
	outerName := func(ref *parser.Ref) bool {
		return ref.Level != item.Query && len(ref.Node.GetColumnRef().Fields) == 1
	}
	if item.Join == nil || item.Join.Jointype != pg.JoinType_JOIN_INNER || !plainJoin(item.Join) ||
		slices.ContainsFunc(sp.Statement.Inspect(item.Join.Quals).Refs, outerName) {
		cluster.Items = append(cluster.Items, item)
		return
	}
	for _, ref := range sp.Statement.Inspect(item.Join.Quals).Refs { // WHERE sees more names than ON does
		if source := ref.Column.Source; ref.Kind == parser.ColumnOf && ref.Level == item.Query && source.Nameable() {
			ref.Node.GetColumnRef().Fields = parser.Names(source.Alias, source.Columns[ref.Column.Index].Name)
		}
	}
	sp.flatten(item.Left, cluster)
	sp.flatten(item.Right, cluster)
	cluster.Conditions = append(cluster.Conditions, parser.Conjuncts(item.Join.Quals)...)
}

// placeCount returns in how many databases an item can be read whole.
func (pl *placer) placeCount(item *parser.Source) int {
	count := math.MaxInt32
	for _, t := range pl.itemsRegion(item.Query, []*parser.Source{item}, nil).tables {
		if t.Distribution != nil {
			return 0
		}
		count = min(count, t.Candidates.Len())
	}
	return count
}

// placeUnit returns a gather for some items, or nil if they cannot run as one query away from home.
func (sp *spreader) placeUnit(q *parser.Query, items []*parser.Source) *Gather {
	r := sp.itemsRegion(q, items, nil)
	givesRecord := func(item *parser.Source) bool { return item.Subquery() != nil && sp.givesRecord(item.Subquery()) }
	if !sp.needsTargets(r) || slices.ContainsFunc(items, givesRecord) {
		return nil
	}
	route, why := sp.place(r)
	if route == nil {
		sp.noteObstacle(why)
		return nil
	}
	return &Gather{Route: route, Level: q, Items: items}
}

// growUnit adds to a unit the items that a condition joins to it and that can run with it.
func (sp *spreader) growUnit(g *Gather, cluster *Cluster) *Gather {
	links := sp.links(cluster)
	for grown := true; grown; {
		grown = false
		for _, item := range cluster.Items {
			if g.replaces(item) || !slices.ContainsFunc(links[item], g.replaces) {
				continue
			}
			if larger := sp.placeUnit(g.Level, append(slices.Clip(g.Items), item)); larger != nil {
				g, grown = larger, true
			}
		}
	}
	return g
}

// links returns, for each item, those that have a column which some condition equates with one of its own.
func (an *analysis) links(cluster *Cluster) map[*parser.Source][]*parser.Source {
	itemOf := func(n *pg.Node) *parser.Source {
		column, _ := an.Statement.Column(n)
		source := column.Source
		for source != nil && !slices.Contains(cluster.Items, source) {
			source = source.Parent
		}
		return source
	}
	links := map[*parser.Source][]*parser.Source{}
	for _, condition := range cluster.Conditions {
		for a, b := range an.equated(condition) {
			links[itemOf(a)] = append(links[itemOf(a)], itemOf(b))
		}
	}
	return links
}

// gatherUnit moves a unit's items, and the conditions that can go along, from the cluster to the gather.
func (sp *spreader) gatherUnit(g *Gather, cluster *Cluster) {
	cluster.Items = slices.DeleteFunc(slices.Clone(cluster.Items), g.replaces)
	alone := len(cluster.Items) == 0 && !slices.ContainsFunc(sp.gathers, func(other *Gather) bool { return other.Cluster == cluster })
	unfiltered := *g // each condition is judged by itself
	cluster.Conditions = slices.DeleteFunc(cluster.Conditions, func(condition *pg.Node) bool {
		goes := (alone || sp.repeatable(condition)) && sp.runsAlong(&unfiltered, []*pg.Node{condition})
		if goes {
			g.Filters = append(g.Filters, condition)
		}
		return goes
	})
	g.Cluster = cluster
	r := sp.itemsRegion(g.Level, g.Items, g.Filters)
	if alone {
		r = cmp.Or(sp.pushGrouping(g, cluster.Conditions), r)
	} else {
		r = cmp.Or(sp.groupEarly(g, r), r)
	}
	switch {
	case !alone || len(cluster.Conditions) > 0:
	case g.Grouping != nil:
		sp.pushFirstGroups(g)
	default:
		sp.pushFirstRows(g)
	}
	sp.carryColumns(g, r)
	g.Lookup = sp.lookupFor(g)
	sp.addGather(g, r)
}

func (g *Gather) replaces(item *parser.Source) bool { return slices.Contains(g.Items, item) }
