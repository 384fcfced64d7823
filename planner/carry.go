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
			c := &Carried{Expr: expr, Extra: id.kind != parser.ColumnOf, Dependent: p.dependent(id.column, id.kind)}
			if c.Name = id.name; c.Extra || !g.KeepsNames {
				c.Name = p.freshName(id.name)
			}
			carried[id], g.Columns = c, append(g.Columns, c)
		}
		return carried[id]
	}
	if g.Grouping != nil {
		for _, key := range g.Grouping.Keys {
			if column, ok := p.Statement.Column(key.Expr); ok {
				carried[identity{column, parser.ColumnOf, column.Source.Columns[column.Index].Name}] = key
			}
		}
	}
	if source := g.Items[0]; g.KeepsNames {
		for i, column := range source.Columns {
			if column.Used {
				get(identity{parser.Column{Source: source, Index: i}, parser.ColumnOf, column.Name}, parser.ColumnRef(source.Alias, column.Name))
			}
		}
	}
	for _, ref := range g.Level.Refs {
		if r.hasRef(ref) || !r.provides(ref) || g.KeepsNames && (ref.Kind == parser.UnknownRef || ref.Kind == parser.ExpandedRow) {
			continue
		}
		id, expr := identity{column: ref.Column, kind: ref.Kind}, &pg.Node{Node: ref.Node.Node}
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
	is := func(wanted parser.Column) func(*pg.Node) bool {
		return func(n *pg.Node) bool {
			other, ok := p.Statement.Column(n)
			return ok && other == wanted
		}
	}
	keyed := false
	for i, definition := range source.Table.Columns {
		if definition.PrimaryKey {
			if keyed = slices.ContainsFunc(source.Query.GroupBy, is(parser.Column{Source: source, Index: i})); !keyed {
				return false
			}
		}
	}
	return keyed && (kind != parser.ColumnOf ||
		!slices.ContainsFunc(source.Query.GroupItems, func(item parser.GroupItem) bool { return is(column)(item.Expr) }))
}
