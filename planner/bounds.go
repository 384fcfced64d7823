package planner

import (
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// Pruning and co-location rest on one idea. A row of a source "matters" if removing it could change the result.
// Column b bounds column a if a row matters only when its a equals the b of some row that matters.
// Then a condition on b prunes a's table, and if b is a distribution key, a's rows are needed only beside b's.

// A filter is a condition that every row of a source that matters must pass.
type filter struct {
	condition *pg.Node
	// nullable is true if an outer join pads the source with NULLs before the condition is tested.
	// Removing a row may then add a padded one, so the condition counts only if NULLs fail it.
	nullable bool
}

// filtersOn returns the conditions of ON and WHERE that a source's rows must pass.
func (an *analysis) filtersOn(source *parser.Source) []filter {
	filters, known := an.filters[source]
	if known {
		return filters
	}
	nullable := false
	add := func(condition *pg.Node) {
		for _, conjunct := range parser.Conjuncts(condition) {
			filters = append(filters, filter{conjunct, nullable})
		}
	}
	for side := source; side.Parent != nil; side = side.Parent {
		if !preservedBy(side) {
			add(side.Parent.Join.Quals)
		}
		nullable = nullable || paddedBy(side)
	}
	add(source.Query.Where)
	an.filters[source] = filters
	return filters
}

// preservedBy reports whether a side's join keeps the side's rows that match nothing.
func preservedBy(side *parser.Source) bool {
	return outerOn(side, pg.JoinType_JOIN_LEFT, pg.JoinType_JOIN_RIGHT)
}

// paddedBy reports whether a side's join may put NULLs in the side's place.
func paddedBy(side *parser.Source) bool {
	return outerOn(side, pg.JoinType_JOIN_RIGHT, pg.JoinType_JOIN_LEFT)
}

func outerOn(side *parser.Source, ifLeft, ifRight pg.JoinType) bool {
	kind := side.Parent.Join.Jointype
	return kind == pg.JoinType_JOIN_FULL || side == side.Parent.Left && kind == ifLeft || side == side.Parent.Right && kind == ifRight
}

// padded reports whether any join above source, and not above top, may put NULLs in its place. top may be nil.
func padded(source, top *parser.Source) bool {
	for side := source; side != top && side.Parent != nil; side = side.Parent {
		if paddedBy(side) {
			return true
		}
	}
	return false
}

// findInLists notes the subqueries of IN whose rows matter only if they match. Under NOT or OR, a NULL matters too.
func (an *analysis) findInLists() {
	for _, q := range an.Statement.Queries {
		for _, source := range q.Sources {
			for _, f := range an.filtersOn(source) {
				if list := an.Statement.SubLink(f.condition); list != nil && list.SubLink.SubLinkType == pg.SubLinkType_ANY_SUBLINK &&
					(list.SubLink.OperName == nil || operator(list.SubLink.OperName) == "=") {
					an.inLists[list] = true
				}
			}
		}
	}
}

// bounding yields start and the columns that bound it, passing only through those that admit lets in.
func (an *analysis) bounding(start parser.Column, admit func(parser.Column) bool) iter.Seq[parser.Column] {
	return func(yield func(parser.Column) bool) {
		seen, queue := map[parser.Column]bool{start: true}, []parser.Column{start}
		for ; len(queue) > 0; queue = queue[1:] {
			if !admit(queue[0]) {
				continue
			}
			if !yield(queue[0]) {
				return
			}
			for _, next := range an.boundingDirectly(queue[0]) {
				if !seen[next] {
					seen[next], queue = true, append(queue, next)
				}
			}
		}
	}
}

func (an *analysis) boundingDirectly(column parser.Column) (found []parser.Column) {
	add := func(n *pg.Node) {
		if other, ok := an.Statement.Column(n); ok {
			found = append(found, other)
		}
	}
	for _, f := range an.filtersOn(column.Source) {
		for a, b := range an.equated(f.condition) {
			if an.Statement.IsColumn(a, column) {
				add(b)
			}
		}
	}
	for side := column.Source; side.Parent != nil; side = side.Parent {
		for _, pair := range side.Parent.Using() {
			if i := slices.Index(pair[:], column); i >= 0 && !preservedBy(side) {
				found = append(found, pair[1-i])
			}
		}
	}
	add(innerExpr(column))

	level := column.Source.Query
	for i, output := range level.Outputs {
		if !an.Statement.IsColumn(output.Expr, column) || !an.filterable(level, column) {
			continue
		}
		if reader := level.OnlyReader(); reader != nil && !reader.Open {
			found = append(found, parser.Column{Source: reader, Index: i})
		}
		if tested := fields(level.SubLink.GetTestexpr()); an.inLists[level] && i < len(tested) {
			add(tested[i])
		}
	}
	return found
}

// equated yields, both ways round, the pairs of expressions that a condition requires to be equal.
// For x IN (SELECT y), it yields only x and y.
func (an *analysis) equated(condition *pg.Node) iter.Seq2[*pg.Node, *pg.Node] {
	if e := condition.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_OP && operator(e.Name) == "=" {
		return fieldPairs(e.Lexpr, e.Rexpr)
	}
	return func(yield func(a, b *pg.Node) bool) {
		list := an.Statement.SubLink(condition)
		if !an.inLists[list] || list.Open {
			return
		}
		for i, tested := range fields(list.SubLink.Testexpr) {
			if i < len(list.Outputs) && !yield(tested, list.Outputs[i].Expr) {
				return
			}
		}
	}
}

// fields returns the fields of a row that is written out, or else n alone.
func fields(n *pg.Node) []*pg.Node {
	row := n.GetRowExpr()
	if row == nil || slices.ContainsFunc(row.Args, parser.IsStar) {
		return []*pg.Node{n}
	}
	return row.Args
}

// fieldPairs yields, both ways round, the pairs that comparing two expressions or two rows compares.
func fieldPairs(left, right *pg.Node) iter.Seq2[*pg.Node, *pg.Node] {
	return func(yield func(a, b *pg.Node) bool) {
		l, r := fields(left), fields(right)
		for i := range l {
			if len(l) != len(r) || !yield(l[i], r[i]) || !yield(r[i], l[i]) {
				return
			}
		}
	}
}

// innerExpr returns the expression that gives a subquery's column, or nil.
func innerExpr(column parser.Column) *pg.Node {
	if sub := column.Source.Subquery(); sub != nil && sub.Select != nil && !column.Source.Open && column.Index < len(sub.Outputs) {
		return sub.Outputs[column.Index].Expr
	}
	return nil
}

// filterable reports whether removing the rows with some values of a column removes only outputs with those values.
func (an *analysis) filterable(q *parser.Query, column parser.Column) bool {
	if q.Select == nil || q.Open || limited(q) || slices.ContainsFunc(q.Calls, (*parser.Call).Volatile) {
		return false
	}
	lacks := func(keys []*pg.Node) bool { return !an.Statement.HasColumn(keys, column) }
	mixesValues := q.Aggregates && lacks(q.GroupBy) || q.DistinctOn != nil && lacks(q.DistinctOn) ||
		slices.ContainsFunc(q.Partitions, lacks)
	return !mixesValues
}

func limited(q *parser.Query) bool {
	return q.Select.GetLimitCount() != nil || q.Select.GetLimitOffset() != nil
}
