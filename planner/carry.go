package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// carry lists the columns that the rest of the statement needs of a gather's items. r is what leaves home.
func (p *planner) carry(g *Gather, r *region) {
	type identity struct {
		column parser.Column
		kind   parser.RefKind
		name   string
	}
	carried := map[identity]*Carried{}
	get := func(id identity, expr *pg.Node) *Carried {
		if carried[id] == nil {
			c := &Carried{Expr: expr, column: id.column, Extra: id.kind != parser.ColumnOf, Dependent: p.dependent(id.column, id.kind)}
			if c.Name = id.name; c.Extra || !g.KeepsNames {
				c.Name = p.freshName(id.name)
			}
			carried[id], g.Columns = c, append(g.Columns, c)
		}
		return carried[id]
	}
	if g.Grouping != nil {
		for _, key := range g.Grouping.Keys {
			if column := key.column; column.Source != nil {
				carried[identity{column, parser.ColumnOf, column.Source.Columns[column.Index].Name}] = key
			}
		}
	}
	rebuilt := func(ref *parser.Ref) bool {
		return g.KeepsNames && ref.Kind == parser.WholeRow && r.provides(ref) && !r.hasRef(ref) && !p.idle[ref] && !p.dependent(ref.Column, ref.Kind)
	}
	if source := g.Items[0]; g.KeepsNames {
		for i, column := range source.Columns {
			if column.Uses > 0 || slices.ContainsFunc(g.Level.Refs, rebuilt) {
				get(identity{parser.Column{Source: source, Index: i}, parser.ColumnOf, column.Name}, parser.ColumnRef(source.Alias, column.Name))
			}
		}
	}
	for _, ref := range g.Level.Refs {
		if rebuilt(ref) {
			g.WholeRows = append(g.WholeRows, Use{Node: ref.Node, Level: ref.From})
			continue
		}
		if r.hasRef(ref) || !r.provides(ref) || p.idle[ref] || g.KeepsNames && (ref.Kind == parser.UnknownRef || ref.Kind == parser.ExpandedRow) {
			continue
		}
		id, expr := identity{column: ref.Column, kind: ref.Kind}, ref.Node
		switch source := ref.Column.Source; ref.Kind {
		case parser.ColumnOf:
			id.name = source.Columns[ref.Column.Index].Name
		case parser.WholeRow, parser.ExpandedRow:
			id.kind, id.name, expr = parser.WholeRow, source.Alias, parser.RowOf(source.Alias)
		default:
			id.name = fmt.Sprint(parser.Strings(ref.Node.GetColumnRef().Fields))
		}
		c := get(id, expr)
		c.Uses = append(c.Uses, Use{ref.Node, ref.From, ref.Kind == parser.ExpandedRow})
	}
	for _, c := range g.Columns {
		c.Joined = g.KeepsNames && !c.Extra && c.column.Source.Columns[c.column.Index].Uses > len(c.Uses)
		if c.Dependent && g.KeepsNames && !c.Extra {
			before := p.itemsRegion(g.Level, g.Level.From, []*pg.Node{g.Level.Where})
			c.Dependent = c.Joined && g.Items[0].Nameable() ||
				len(c.Uses) > 0 && !before.hasRef(p.Statement.Ref(c.Uses[len(c.Uses)-1].Node))
		}
		if g.KeepsNames && c.Extra && slices.ContainsFunc(g.Level.Refs, showsAllColumns) {
			p.refuse(fmt.Sprintf("the router cannot gather both %s's columns as a row and its system columns", g.Items[0].Alias), "List the columns by name.")
		}
	}
}

func showsAllColumns(ref *parser.Ref) bool {
	return ref.Kind == parser.ExpandedRow || ref.Kind == parser.WholeRow && ref.Column.Source.Join != nil
}

// freshName returns a column name that nothing else in the statement has, and that recalls another.
func (p *planner) freshName(like string) string {
	p.names++
	if len(like) > 40 {
		like = "column"
	}
	return fmt.Sprintf("%s#%d", like, p.names)
}

// dependent reports whether GROUP BY lists the primary key of a column's table, and not the column itself.
func (p *planner) dependent(column parser.Column, kind parser.RefKind) bool {
	source := column.Source
	if source == nil || source.Table == nil {
		return false
	}
	keyed := false
	for i, definition := range source.Table.Columns {
		if definition.PrimaryKey {
			if keyed = p.lists(source.Query.GroupBy, parser.Column{Source: source, Index: i}); !keyed {
				return false
			}
		}
	}
	return keyed && (kind != parser.ColumnOf ||
		!slices.ContainsFunc(source.Query.GroupItems, func(item parser.GroupItem) bool { return p.isColumn(item.Expr, column) }))
}

// findIdleOutputs finds the columns of subqueries and views that nothing reads, so that they need not be gathered.
// It goes from the outside in, since an idle output may be the only use of a further subquery's column.
func (p *planner) findIdleOutputs() map[*parser.Query][]int {
	idle := map[*parser.Query][]int{}
	for _, q := range p.Statement.Queries {
		reader := q.Reader
		if p.Floor != "" || reader == nil || reader.Open || !q.Listed() || q.Select.DistinctClause != nil {
			continue
		}
		for i, output := range q.Outputs {
			ref := p.Statement.Ref(output.Expr)
			if ref == nil || ref.Kind != parser.ColumnOf || reader.Columns[i].Uses > 0 || slices.Contains(q.OrderBy, output.Expr) ||
				slices.ContainsFunc(q.GroupItems, func(item parser.GroupItem) bool { return item.Expr == output.Expr }) {
				continue
			}
			idle[q], p.idle[ref] = append(idle[q], i), true
			ref.Column.Source.Columns[ref.Column.Index].Uses--
		}
	}
	return idle
}
