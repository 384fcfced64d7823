package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// A columnList builds a gather's Columns, each once.
type columnList struct {
	*spreader
	gather *Gather
	byID   map[columnID]*Carried
}

// A columnID is what two references that can share a gathered column have in common.
type columnID struct {
	column parser.Column
	kind   parser.RefKind
	name   string
}

func idOf(column parser.Column) columnID {
	return columnID{column, parser.ColumnOf, column.Source.Columns[column.Index].Name}
}

// carryColumns lists the columns that the rest of the statement needs of a gather's items. r is what leaves home.
func (sp *spreader) carryColumns(g *Gather, r *region) {
	list := columnList{sp, g, map[columnID]*Carried{}}
	if g.Grouping != nil {
		for _, key := range g.Grouping.Keys {
			if key.column.Source != nil {
				list.byID[idOf(key.column)] = key
			}
		}
	}
	needed := slices.DeleteFunc(slices.Clone(g.Level.Refs), func(ref *parser.Ref) bool {
		return r.hasRef(ref) || !r.provides(ref) || sp.unusedRefs[ref]
	})
	if g.KeepsNames {
		list.addTable(needed)
		return
	}
	for _, ref := range needed {
		list.addUse(ref)
	}
}

// addTable lists the columns of a gather that stands for one table under that table's names.
func (l columnList) addTable(needed []*parser.Ref) {
	g, source := l.gather, l.gather.Items[0]
	rebuiltFromColumns := func(ref *parser.Ref) bool {
		return ref.Kind == parser.WholeRow && !l.dependsOnGroupedKey(ref.Column, ref.Kind)
	}
	needsAll := slices.ContainsFunc(needed, rebuiltFromColumns)
	for i, column := range source.Columns {
		if column.Uses > 0 || needsAll {
			l.column(idOf(parser.Column{Source: source, Index: i}), parser.ColumnRef(source.Alias, column.Name))
		}
	}
	for _, ref := range needed {
		switch {
		case rebuiltFromColumns(ref):
			g.WholeRows = append(g.WholeRows, Use{Node: ref.Node, Level: ref.From})
		case ref.Kind != parser.UnknownRef && ref.Kind != parser.ExpandedRow: // those find the table's columns by name
			l.addUse(ref)
		}
	}
	for _, c := range g.Columns {
		switch {
		case !c.Extra:
			c.Joined = c.column.Source.Columns[c.column.Index].Uses > len(c.Uses)
			c.Dependent = c.Dependent && l.usedAfterGrouping(c)
		case slices.ContainsFunc(g.Level.Refs, showsAllColumns):
			l.refuse(fmt.Sprintf("the router cannot gather both %s's columns as a row and its system columns", source.Alias),
				"List the columns by name.")
		}
	}
}

// usedAfterGrouping reports whether one of a table's own columns may be read outside its level's FROM and WHERE.
func (l columnList) usedAfterGrouping(c *Carried) bool {
	if c.Joined && l.gather.Items[0].Nameable() {
		return true
	}
	q := l.gather.Level
	beforeGrouping := l.itemsRegion(q, q.From, []*pg.Node{q.Where})
	return len(c.Uses) > 0 && !beforeGrouping.hasRef(l.Statement.Ref(c.Uses[len(c.Uses)-1].Node))
}

// addUse has a column stand in for a reference.
func (l columnList) addUse(ref *parser.Ref) {
	var c *Carried
	switch ref.Kind {
	case parser.ColumnOf:
		c = l.column(idOf(ref.Column), ref.Node)
	case parser.WholeRow, parser.ExpandedRow:
		alias := ref.Column.Source.Alias
		c = l.column(columnID{ref.Column, parser.WholeRow, alias}, parser.RowOf(alias))
	default:
		c = l.column(columnID{ref.Column, ref.Kind, fmt.Sprint(parser.Strings(ref.Node.GetColumnRef().Fields))}, ref.Node)
	}
	c.Uses = append(c.Uses, Use{Node: ref.Node, Level: ref.From, Expands: ref.Kind == parser.ExpandedRow})
}

// column returns the column for id. If there is none yet, it adds one that expr gives.
func (l columnList) column(id columnID, expr *pg.Node) *Carried {
	if c := l.byID[id]; c != nil {
		return c
	}
	c := &Carried{
		Name: id.name, Expr: expr, column: id.column,
		Extra: id.kind != parser.ColumnOf, Dependent: l.dependsOnGroupedKey(id.column, id.kind),
	}
	if c.Extra || !l.gather.KeepsNames {
		c.Name = l.names.Fresh(id.name)
	}
	l.byID[id] = c
	l.gather.Columns = append(l.gather.Columns, c)
	return c
}

func showsAllColumns(ref *parser.Ref) bool {
	return ref.Kind == parser.ExpandedRow || ref.Kind == parser.WholeRow && ref.Column.Source.Join != nil
}

// findUnusedOutputs finds the columns of subqueries and views that nothing reads, so that they need not be gathered.
// It goes from the outside in, since an unused output may be the only use of a further subquery's column.
func (sp *spreader) findUnusedOutputs() map[*parser.Query][]int {
	unused := map[*parser.Query][]int{}
	for _, q := range sp.Statement.Queries {
		reader := q.Reader
		if sp.options.Floor != "" || reader == nil || reader.Open || !q.Listed() || q.Select.DistinctClause != nil {
			continue
		}
		for i, output := range q.Outputs {
			ref := sp.Statement.Ref(output.Expr)
			if ref == nil || ref.Kind != parser.ColumnOf || reader.Columns[i].Uses > 0 || slices.Contains(q.OrderBy, output.Expr) ||
				slices.ContainsFunc(q.GroupItems, func(item parser.GroupItem) bool { return item.Expr == output.Expr }) {
				continue
			}
			unused[q] = append(unused[q], i)
			sp.dropRef(ref)
		}
	}
	return unused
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

// dropRef records that a reference no longer needs its column.
func (sp *spreader) dropRef(ref *parser.Ref) {
	sp.unusedRefs[ref] = true
	if ref.Kind == parser.ColumnOf {
		ref.Column.Source.Columns[ref.Column.Index].Uses--
	}
}
