package parser

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// outputs binds a select list or a RETURNING list.
func (b *binder) outputs(items []*pg.Node, sc *scope) {
	q := sc.query
	for _, item := range items {
		target := item.GetResTarget()
		if fields := target.Val.GetColumnRef().GetFields(); endsInStar(fields) {
			b.star(Strings(fields[:len(fields)-1]), sc)
			continue
		}
		written, typedRows := b.columnName(target.Val), b.typedRows
		b.expr(sc, target.Val)
		// The cast that gives a view's row its type must not rename the output.
		if b.typedRows != typedRows && target.Name == "" && target.Val.GetSubLink() == nil {
			target.Name = written
		}
		if endsInStar(target.Val.GetAIndirection().GetIndirection()) {
			q.Open = true
			continue
		}
		name := target.Name
		if name == "" {
			name = b.columnName(target.Val)
		}
		q.Outputs = append(q.Outputs, Output{name, target.Val})
	}
}

func endsInStar(parts []*pg.Node) bool {
	return len(parts) > 0 && parts[len(parts)-1].GetAStar() != nil
}

// star lists the columns that * or t.* stands for, each with a reference that could stand in its place.
func (b *binder) star(qualifier []string, sc *scope) {
	q := sc.query
	var sources []*Source
	if len(qualifier) > 0 {
		sources = append(sources, sc.source(qualifier))
	}
	for _, v := range sc.names {
		if v.columns && len(qualifier) == 0 {
			sources = append(sources, v.source)
		}
	}
	for _, source := range sources {
		if source == nil {
			q.Open = true
			continue
		}
		q.uses(source.Query)
		q.Open = q.Open || source.Open
		for i, column := range source.Columns {
			ref := b.nameFor(source, i, sc)
			if ref == nil {
				column.origin.use()
			}
			q.Outputs = append(q.Outputs, Output{column.Name, ref})
		}
	}
}

// nameFor returns a bound reference to column i of a source, or nil if no name reaches it.
func (b *binder) nameFor(source *Source, i int, sc *scope) *pg.Node {
	column := source.Columns[i]
	for _, s := range []*Source{source, column.origin.Source} {
		if j := s.find(column.Name); s.Alias != "" && sc.source([]string{s.Alias}) == s &&
			j >= 0 && s.Columns[j].origin == column.origin && s.count(column.Name) == 1 {
			ref := ColumnRef(s.Alias, column.Name)
			b.columnRef(ref, sc, false)
			return ref
		}
	}
	shown := 0
	for _, v := range sc.names {
		if v.columns {
			shown += v.source.count(column.Name)
		}
	}
	if owner, _, _, _ := sc.column(column.Name); shown != 1 || owner != source {
		return nil
	}
	ref := ColumnRef(column.Name)
	b.columnRef(ref, sc, false)
	return ref
}

func (b *binder) values(rows []*pg.Node, sc *scope) {
	for i, row := range rows {
		items := row.GetList().Items
		b.list(sc, items)
		for j, item := range items {
			sc.query.Open = sc.query.Open || endsInStar(item.GetColumnRef().GetFields())
			if i == 0 {
				sc.query.Outputs = append(sc.query.Outputs, Output{Name: "column" + strconv.Itoa(j+1)})
			}
		}
	}
}

// OutputPosition returns the output that a number or a name in ORDER BY and its kin stands for.
func (q *Query) OutputPosition(item *pg.Node) (int, bool) {
	if position := item.GetAConst().GetIval(); position != nil {
		return int(position.Ival) - 1, true
	}
	name := bareName(item)
	i := slices.IndexFunc(q.Outputs, func(o Output) bool { return o.Name == name })
	return i, i >= 0
}

// output returns the expression, if it is known, of the output that an item stands for.
func (q *Query) output(item *pg.Node) (expr *pg.Node, ok bool) {
	i, ok := q.OutputPosition(item)
	if ok && i >= 0 && i < len(q.Outputs) && (!q.Open || item.GetAConst() == nil) {
		expr = q.Outputs[i].Expr
	}
	return expr, ok
}

// Listed reports whether each of q's outputs has an expression, so that SpellOutputs can be used.
func (q *Query) Listed() bool {
	return !q.Open && !slices.ContainsFunc(q.Outputs, func(o Output) bool { return o.Expr == nil })
}

// SpellOutputs rewrites a select list with no stars and with every name given,
// so that changing its sources or its expressions leaves its columns as they are.
func (q *Query) SpellOutputs() {
	q.Select.TargetList = nil
	for _, output := range q.Outputs {
		q.Select.TargetList = append(q.Select.TargetList, Item(output.Name, output.Expr))
	}
}
