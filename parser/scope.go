package parser

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/quote"
)

// A scope holds the names that an expression at one place in one level can see.
type scope struct {
	outer *scope
	query *Query
	names []visible
	ctes  []*CTE
}

// A visible source shows its own name, its columns' bare names, or both. A join hides those of its sides.
type visible struct {
	source          *Source
	byName, columns bool
}

// with returns a scope at the same level that shows other names.
func (sc *scope) with(names []visible) *scope {
	return &scope{outer: sc.outer, query: sc.query, names: names, ctes: sc.ctes}
}

func (sc *scope) cte(name *pg.RangeVar) *CTE {
	for ; sc != nil && name.Schemaname == ""; sc = sc.outer {
		for _, cte := range sc.ctes {
			if cte.node.Ctename == name.Relname {
				return cte
			}
		}
	}
	return nil
}

// source finds the source that a qualifier such as t or schema.t names.
func (sc *scope) source(qualifier []string) *Source {
	name := qualifier[len(qualifier)-1]
	for ; sc != nil; sc = sc.outer {
		for _, v := range sc.names {
			s := v.source
			if v.byName && s.Alias == name && (len(qualifier) == 1 ||
				s.RangeVar.GetSchemaname() == qualifier[len(qualifier)-2] && s.RangeVar.Alias == nil) {
				return s
			}
		}
	}
	return nil
}

// column looks for a bare column name at this level alone. If open, a miss proves nothing.
func (sc *scope) column(name string) (source *Source, index int, found, open bool) {
	for _, v := range sc.names {
		if !v.columns {
			continue
		}
		if i := v.source.find(name); i >= 0 || v.source.hasSystemColumn(name) {
			return v.source, i, true, false
		}
		open = open || v.source.Open
	}
	return nil, 0, false, open
}

// bareName returns the name that n is, if it is an unqualified reference.
func bareName(n *pg.Node) string {
	if fields := n.GetColumnRef().GetFields(); len(fields) == 1 {
		return fields[0].GetString_().GetSval()
	}
	return ""
}

// columnRef binds a reference. If expands, t.* stands for t's columns.
func (b *binder) columnRef(n *pg.Node, sc *scope, expands bool) {
	ref := &Ref{Node: n, From: sc.query}
	b.refs[n] = ref
	parts := Strings(n.GetColumnRef().Fields)
	qualifier, name := parts[:len(parts)-1], parts[len(parts)-1]
	defer b.typeViewRow(ref, sc)
	if len(qualifier) == 0 {
		ref.bindBare(name, sc)
		return
	}
	source := sc.source(qualifier)
	if source == nil {
		ref.mayBeAt(b.Root)
		return
	}
	if len(qualifier) > 1 && source.subquery != nil { // an expanded view is in no schema
		n.GetColumnRef().Fields = n.GetColumnRef().Fields[len(qualifier)-1:]
	}
	switch i := source.find(name); {
	case name == "" && expands:
		ref.bindRow(source, ExpandedRow)
	case name == "":
		ref.bindRow(source, WholeRow)
	case i >= 0 || source.hasSystemColumn(name):
		ref.bindColumn(source, i, true)
	default: // a column of an open source, or t.f for f(t)
		source.useAll()
		ref.at(source.Query)
		if !source.Open {
			b.record(n, &Call{Node: n, Query: sc.query, Name: name, Class: catalog.HomeOnly})
		}
	}
}

// typeViewRow gives the whole row of an expanded view the view's type, which a subquery's row lacks.
func (b *binder) typeViewRow(ref *Ref, sc *scope) {
	source := ref.Column.Source
	if ref.Kind != WholeRow || source.view == nil || b.typingRow {
		return
	}
	typed, err := TypedRow(source.Alias, quote.Ident(source.view.Name.Schema, source.view.Name.Object))
	if err != nil {
		b.fail(err)
		return
	}
	delete(b.refs, ref.Node)
	ref.Level.Refs = ref.Level.Refs[:len(ref.Level.Refs)-1]
	ref.Node.Node, b.typingRow = typed.Node, true
	b.fetch(typed)
	b.expr(sc, ref.Node)
	b.typingRow, b.typedRows = false, b.typedRows+1
}

// bindBare takes the innermost column of the name, or else a whole row.
func (r *Ref) bindBare(name string, sc *scope) {
	var open []*Query // the levels passed that might have such a column
	for level := sc; level != nil; level = level.outer {
		source, i, found, isOpen := level.column(name)
		switch {
		case found && open == nil:
			r.bindColumn(source, i, false)
			return
		case found:
			source.useAll()
			r.mayBeAt(level.query)
			return
		case isOpen:
			open = append(open, level.query)
		}
	}
	switch source := sc.source([]string{name}); {
	case source != nil && !source.Open:
		r.bindRow(source, WholeRow)
	case len(open) == 1:
		r.at(open[0])
	case len(open) > 1:
		r.mayBeAt(open[len(open)-1])
	}
}

// bindColumn binds to column i of a source, or to a system column if i is negative.
func (r *Ref) bindColumn(source *Source, i int, qualified bool) {
	r.Kind, r.Column, r.Direct = SystemOf, Column{Source: source}, true
	if i >= 0 {
		r.Kind, r.Column = ColumnOf, source.Columns[i].origin
		r.Column.use()
		origin := r.Column.Source
		r.Direct = origin == source || !qualified && origin.Columns[r.Column.Index].Name == source.Columns[i].Name
	}
	r.at(source.Query)
}

func (r *Ref) bindRow(source *Source, kind RefKind) {
	r.Kind, r.Column, r.Direct = kind, Column{Source: source}, true
	if source.Table == nil || kind == ExpandedRow {
		source.useAll()
	}
	r.at(source.Query)
}

func (r *Ref) at(level *Query) {
	r.Level, level.Refs = level, append(level.Refs, r)
	r.From.uses(level)
}

// mayBeAt records that the reference is to some level no further out than outermost.
func (r *Ref) mayBeAt(outermost *Query) {
	r.From.uses(outermost)
	for q := r.From; q != outermost.Parent; q = q.Parent {
		q.Unsure = true
	}
}
