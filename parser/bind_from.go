package parser

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// maxViewDepth stops a view that is defined through itself.
const maxViewDepth = 100

func (b *binder) from(items []*pg.Node, sc *scope) {
	for _, item := range items {
		source, names := b.source(item, sc)
		sc.query.From = append(sc.query.From, source)
		sc.names = append(sc.names, names...)
	}
}

// source binds an item of FROM. It can see sc's names if it is lateral. It returns the names that it adds.
func (b *binder) source(node *pg.Node, sc *scope) (*Source, []visible) {
	if join := node.GetJoinExpr(); join != nil {
		return b.join(node, join, sc)
	}
	s := &Source{Query: sc.query, Node: node}
	sc.query.Sources = append(sc.query.Sources, s)
	switch n := node.Node.(type) {
	case *pg.Node_RangeVar:
		b.rangeVar(s, n.RangeVar, sc)
	case *pg.Node_RangeTableSample:
		b.table(s, n.RangeTableSample.Relation.GetRangeVar())
		b.expr(sc.with(nil), append(n.RangeTableSample.Args, n.RangeTableSample.Repeatable)...)
	case *pg.Node_RangeSubselect:
		if !n.RangeSubselect.Lateral {
			sc = sc.with(nil)
		}
		b.subselect(s, n.RangeSubselect, sc)
	case *pg.Node_RangeFunction:
		b.expr(sc, node)
		if first := n.RangeFunction.Functions[0].GetList().Items[0]; n.RangeFunction.Alias == nil {
			s.Alias = b.columnName(first)
		}
		s.Open = true
		s.rename(n.RangeFunction.Alias)
	default: // XMLTABLE and JSON_TABLE
		b.expr(sc, node)
		s.Open = true
		s.rename(node.GetRangeTableFunc().GetAlias())
		s.rename(node.GetJsonTable().GetAlias())
	}
	return s, []visible{{source: s, byName: true, columns: true}}
}

func (s *Source) add(name string) {
	s.Columns = append(s.Columns, SourceColumn{Name: name, origin: Column{s, len(s.Columns)}})
}

func (s *Source) addOutputs(q *Query) {
	for _, output := range q.Outputs {
		s.add(output.Name)
	}
	s.Open = q.Open
}

// rename applies an alias. Where positions are unknown, so is what the new names stand for.
func (s *Source) rename(alias *pg.Alias) {
	if alias == nil {
		return
	}
	s.Alias = alias.Aliasname
	if s.Open && alias.Colnames != nil {
		s.useAll()
		s.Columns = nil
	}
	for i, name := range Strings(alias.Colnames) {
		if i == len(s.Columns) {
			s.add(name)
		}
		s.Columns[i].Name = name
	}
}

func (c Column) use() { c.Source.Columns[c.Index].Uses++ }

func (s *Source) useAll() {
	for _, column := range s.Columns {
		column.origin.use()
	}
}

func (b *binder) subselect(s *Source, sub *pg.RangeSubselect, outer *scope) {
	s.subquery = b.level(sub.Subquery, s.Query)
	s.subquery.Reader = s
	b.query(s.subquery, outer)
	s.addOutputs(s.subquery)
	s.rename(sub.Alias)
}

func (b *binder) rangeVar(s *Source, name *pg.RangeVar, sc *scope) {
	if cte := sc.cte(name); cte != nil {
		s.cte, s.Alias = cte, name.Relname
		cte.Readers = append(cte.Readers, s)
		s.addOutputs(cte.Query)
		s.Open = s.Open || s.Columns == nil || cte.Searches()
		s.rename(&pg.Alias{Aliasname: name.Relname, Colnames: cte.node.Aliascolnames})
		s.rename(name.Alias)
		return
	}
	if relation := b.entry(relationKey(name)).Relation; relation != nil && relation.View != nil && b.expand(relation) {
		b.view(s, name, relation)
		return
	}
	b.table(s, name)
}

func (b *binder) table(s *Source, name *pg.RangeVar) {
	entry := b.entry(relationKey(name))
	s.RangeVar, s.Alias = name, name.Relname
	s.Table, s.Open = entry.Relation, entry.Relation == nil
	if s.Table != nil {
		for _, column := range s.Table.Columns {
			s.add(column.Name)
		}
		name.Catalogname, name.Schemaname = "", s.Table.Name.Schema
		s.position = append(slices.Clip(b.views), name.Location)
		b.Tables = append(b.Tables, s)
		b.Reworded = b.Reworded || entry.Shadowable
	}
	s.rename(name.Alias)
}

// view puts a view's query in its place. That query sees none of the statement's names.
func (b *binder) view(s *Source, name *pg.RangeVar, relation *catalog.Relation) {
	definition, err := ParseQuery(relation.View.Definition)
	if err == nil {
		err = b.checkExpandable(relation)
	}
	if err != nil {
		b.fail(err)
		return
	}
	alias := &pg.Alias{Aliasname: name.Relname}
	for _, column := range relation.Columns {
		alias.Colnames = append(alias.Colnames, pg.MakeStrNode(column.Name))
	}
	if name.Alias != nil {
		alias.Aliasname = name.Alias.Aliasname
		copy(alias.Colnames, name.Alias.Colnames)
	}
	name.Schemaname = relation.Name.Schema
	s.RangeVar, s.view = name, relation
	s.Node.Node = Subselect(definition, alias).Node
	b.Reworded = true

	b.fetch(definition)
	b.views = append(b.views, name.Location)
	b.subselect(s, s.Node.GetRangeSubselect(), nil)
	b.views = b.views[:len(b.views)-1]
}

// checkExpandable makes sure that reading a view's tables gives the role what reading the view would.
func (b *binder) checkExpandable(relation *catalog.Relation) error {
	switch view, name := relation.View, relation.Name; {
	case len(b.views) > maxViewDepth:
		return sqlerr.New(pgerrcode.InvalidObjectDefinition,
			fmt.Sprintf("infinite recursion detected in rules for relation %q", name.Object), "")
	case !view.PartlyReadable && len(b.views) == 0:
		return sqlerr.New(pgerrcode.InsufficientPrivilege, "permission denied for view "+name.Object, "")
	case !view.Readable:
		return sqlerr.Unsupported(fmt.Sprintf("view %s reads mapped tables, and the role may not read all of it", name),
			"Grant the role SELECT on the view, or map the view to a target with shunt.add_mapping.")
	case view.ReadAsOwner != "":
		return sqlerr.Unsupported(
			fmt.Sprintf("view %s reads %s with its owner's rights and policies, which the router cannot borrow", name, view.ReadAsOwner),
			"Grant the role SELECT on that table, and if it has policies, make the view security_invoker. "+
				"Or keep the view's tables whole on one target, and map the view there with shunt.add_mapping.")
	}
	return nil
}

func (b *binder) join(node *pg.Node, join *pg.JoinExpr, sc *scope) (*Source, []visible) {
	left, names := b.source(join.Larg, sc)
	right, rightNames := b.source(join.Rarg, sc.with(slices.Concat(sc.names, names)))
	names = append(names, rightNames...)
	b.expr(sc.with(names), join.Quals)

	s := joinOf(left, right, join)
	s.Node = node
	merged := s.mergeColumns()
	if join.Alias != nil {
		s.rename(join.Alias)
		return s, []visible{{source: s, byName: true, columns: true}}
	}
	for i := range names {
		names[i].columns = false
	}
	if alias := join.JoinUsingAlias; alias != nil {
		using := &Source{Query: s.Query, Alias: alias.Aliasname, Columns: s.Columns[:merged]}
		names = append(names, visible{source: using, byName: true})
	}
	return s, append(names, visible{source: s, columns: true})
}

func joinOf(left, right *Source, join *pg.JoinExpr) *Source {
	s := &Source{Query: left.Query, Join: join, Left: left, Right: right, Open: left.Open || right.Open}
	left.Parent, right.Parent = s, s
	return s
}

// mergeColumns lists a join's columns, and returns how many of them USING merged.
func (s *Source) mergeColumns() int {
	names := s.usingNames()
	for _, name := range names {
		s.add(name)
		var sides []Column
		for _, side := range []*Source{s.Left, s.Right} {
			if i := side.find(name); i >= 0 {
				sides = append(sides, side.Columns[i].origin)
				side.Columns[i].origin.use()
			}
		}
		if len(sides) == 2 && sameType(sides[0].Definition(), sides[1].Definition()) {
			switch merged := &s.Columns[len(s.Columns)-1]; s.Join.Jointype {
			case pg.JoinType_JOIN_INNER, pg.JoinType_JOIN_LEFT:
				merged.origin = sides[0]
			case pg.JoinType_JOIN_RIGHT:
				merged.origin = sides[1]
			default:
			}
		}
	}
	for _, column := range slices.Concat(s.Left.Columns, s.Right.Columns) {
		if !slices.Contains(names, column.Name) {
			s.Columns = append(s.Columns, column)
		}
	}
	if s.Open && s.Join.IsNatural {
		s.useAll()
	}
	return len(names)
}

func sameType(a, b *catalog.Column) bool {
	return a != nil && b != nil && a.Type == b.Type && a.Deterministic && b.Deterministic
}
