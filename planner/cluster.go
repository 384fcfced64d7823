package planner

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// renamable reports whether every reference to a level is known, so that its sources can be replaced by others.
func (p *planner) renamable(q *parser.Query) bool {
	return p.Floor == "" && q.Select != nil && q.Listed() && !q.Unsure && !slices.ContainsFunc(q.Refs, func(ref *parser.Ref) bool {
		row := ref.Kind == parser.WholeRow || ref.Kind == parser.ExpandedRow
		return row && ref.Column.Source.Table == nil || ref.From.Open || ref.From.Select == nil
	})
}

// gatherCluster divides a level's inner-joined items into units that each run as one query, and gathers those.
func (p *planner) gatherCluster(q *parser.Query) {
	cluster := &Cluster{Conditions: parser.Conjuncts(q.Where)}
	for _, item := range q.From {
		p.flatten(item, cluster)
	}
	// Best is to ship what keeps the conditions from going along too, and next what keeps the items apart.
	if len(cluster.Items) > 0 && !p.ship(func() *region { return p.itemsRegion(q, cluster.Items, cluster.Conditions) }) {
		p.ship(func() *region { return p.itemsRegion(q, cluster.Items, nil) })
	}
	if g := p.unit(q, cluster.Items); g != nil {
		p.take(g, cluster)
		return
	}
	// A distributed table comes first, so that the copied tables that it joins are read beside it.
	seeds := slices.Clone(cluster.Items)
	slices.SortStableFunc(seeds, func(a, b *parser.Source) int { return p.rank(a) - p.rank(b) })
	for _, seed := range seeds {
		if g := p.unit(q, []*parser.Source{seed}); g != nil && slices.Contains(cluster.Items, seed) {
			p.take(p.grow(g, cluster), cluster)
		}
	}
	for _, item := range cluster.Items {
		p.gatherItem(item, true)
	}
}

func (p *planner) flatten(item *parser.Source, cluster *Cluster) {
	// A bare name in ON that means an outer level's column might mean another item's in WHERE.
	outerName := func(ref *parser.Ref) bool {
		return ref.Level != item.Query && len(ref.Node.GetColumnRef().Fields) == 1
	}
	if item.Join == nil || item.Join.Jointype != pg.JoinType_JOIN_INNER || !plainJoin(item.Join) ||
		slices.ContainsFunc(p.Statement.Inspect(item.Join.Quals).Refs, outerName) {
		cluster.Items = append(cluster.Items, item)
		return
	}
	for _, ref := range p.Statement.Inspect(item.Join.Quals).Refs { // WHERE sees more names than ON does
		if source := ref.Column.Source; ref.Kind == parser.ColumnOf && ref.Level == item.Query && source.Nameable() {
			ref.Node.GetColumnRef().Fields = parser.Names(source.Alias, source.Columns[ref.Column.Index].Name)
		}
	}
	p.flatten(item.Left, cluster)
	p.flatten(item.Right, cluster)
	cluster.Conditions = append(cluster.Conditions, parser.Conjuncts(item.Join.Quals)...)
}

// rank orders items by how few places they can be read in.
func (p *planner) rank(item *parser.Source) int {
	rank := 1 << 8
	for _, t := range p.itemsRegion(item.Query, []*parser.Source{item}, nil).tables {
		if t.Distribution != nil {
			return 0
		}
		rank = min(rank, t.Candidates.Len())
	}
	return rank
}

// unit returns a gather for some items, or nil if they cannot run as one query away from home.
func (p *planner) unit(q *parser.Query, items []*parser.Source) *Gather {
	r := p.itemsRegion(q, items, nil)
	givesRecord := func(item *parser.Source) bool { return item.Subquery() != nil && p.givesRecord(item.Subquery()) }
	if !p.remote(r) || slices.ContainsFunc(items, givesRecord) {
		return nil
	}
	route, why := p.place(r)
	if route == nil {
		p.noteObstacle(why)
		return nil
	}
	return &Gather{Route: route, Level: q, Items: items}
}

// grow adds to a unit the items that a condition joins to it and that can run with it.
func (p *planner) grow(g *Gather, cluster *Cluster) *Gather {
	links := p.links(cluster)
	taken := func(item *parser.Source) bool { return slices.Contains(g.Items, item) }
	for grown := true; grown; {
		grown = false
		for _, item := range cluster.Items {
			if taken(item) || !slices.ContainsFunc(links[item], taken) {
				continue
			}
			if larger := p.unit(g.Level, append(slices.Clip(g.Items), item)); larger != nil {
				g, grown = larger, true
			}
		}
	}
	return g
}

// links returns, for each item, those that have a column which some condition equates with one of its own.
func (p *planner) links(cluster *Cluster) map[*parser.Source][]*parser.Source {
	itemOf := func(n *pg.Node) *parser.Source {
		column, _ := p.Statement.Column(n)
		source := column.Source
		for source != nil && !slices.Contains(cluster.Items, source) {
			source = source.Parent
		}
		return source
	}
	links := map[*parser.Source][]*parser.Source{}
	for _, condition := range cluster.Conditions {
		for a, b := range p.equated(condition) {
			links[itemOf(a)] = append(links[itemOf(a)], itemOf(b))
		}
	}
	return links
}

// take moves a unit's items, and the conditions that can go along, from the cluster to the gather.
func (p *planner) take(g *Gather, cluster *Cluster) {
	cluster.Items = slices.DeleteFunc(slices.Clone(cluster.Items), func(item *parser.Source) bool { return slices.Contains(g.Items, item) })
	alone := len(cluster.Items) == 0 && !slices.ContainsFunc(p.gathers, func(other *Gather) bool { return other.Cluster == cluster })
	bare := *g
	cluster.Conditions = slices.DeleteFunc(cluster.Conditions, func(condition *pg.Node) bool {
		goes := (alone || p.repeatable(condition)) && p.runsAlong(&bare, []*pg.Node{condition})
		if goes {
			g.Filters = append(g.Filters, condition)
		}
		return goes
	})
	g.Cluster = cluster
	r := p.itemsRegion(g.Level, g.Items, g.Filters)
	if alone {
		r = cmp.Or(p.pushGrouping(g, cluster.Conditions), r)
	} else {
		r = cmp.Or(p.groupEarly(g, r), r)
	}
	switch {
	case !alone || len(cluster.Conditions) > 0:
	case g.Grouping != nil:
		p.pushFirstGroups(g)
	default:
		p.pushFirstRows(g)
	}
	p.carry(g, r)
	p.findLookup(g)
	p.add(g, r)
}

// carrying returns the column of a gather that holds a source's column as it is, or nil.
func (g *Gather) carrying(column parser.Column) *Carried {
	columns := g.Columns
	if g.Grouping != nil {
		columns = slices.Concat(g.Grouping.Keys, columns)
	}
	for _, c := range columns {
		if c.column == column && column.Source != nil && !c.Extra && !c.Dependent {
			return c
		}
	}
	return nil
}
