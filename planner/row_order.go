package planner

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// Copies have the same rows, but not in the same order. A write that could tell must be worked out once, and its result shipped.

// dependsOnRowOrder reports whether a level's result may depend on how its rows are stored.
func (an *analysis) dependsOnRowOrder(q *parser.Query) bool {
	var returned []*parser.Ref // only one copy's reach the client
	if q.Returning != nil {
		returned = an.Statement.Inspect(*q.Returning...).Refs
	}
	readsStorage := func(ref *parser.Ref) bool { return ref.Kind == parser.SystemOf && !slices.Contains(returned, ref) }
	picksRows := limited(q) && !q.InExists() || q.DistinctOn != nil || q.Partitions != nil || an.choosesAMatch(q)
	listsRows := q.JSONAggregates || q.SubLink.GetSubLinkType() == pg.SubLinkType_ARRAY_SUBLINK ||
		slices.ContainsFunc(q.Calls, an.aggregatesInOrder)
	return picksRows || listsRows || slices.ContainsFunc(q.Refs, readsStorage)
}

// aggregatesInOrder reports whether a call is an aggregate whose result may depend on the order of its rows, as a sum of floats does.
func (an *analysis) aggregatesInOrder(call *parser.Call) bool {
	if !call.Aggregate() {
		return false
	}
	name, known := splittable(call)
	if !known || name != "sum" && !Averages(name) {
		return !known
	}
	column, ok := an.Statement.Column(call.Node.GetFuncCall().Args[0])
	if !ok {
		return true
	}
	definition := an.columnDefinition(column)
	return definition == nil || definition.Type == pgtype.Float4OID || definition.Type == pgtype.Float8OID
}

// choosesAMatch reports whether an UPDATE takes values from one of what may be several rows that match.
func (an *analysis) choosesAMatch(q *parser.Query) bool {
	update := q.Node.GetUpdateStmt()
	if update == nil || !slices.ContainsFunc(an.Statement.Inspect(update.TargetList...).Refs, func(ref *parser.Ref) bool {
		return ref.Level == q && ref.Column.Source != q.Target
	}) {
		return false
	}
	return slices.ContainsFunc(q.Sources, func(s *parser.Source) bool { return s != q.Target && s.Join == nil && !an.matchesOnce(s) })
}

// matchesOnce reports whether each row that an UPDATE changes matches at most one row of a source.
func (an *analysis) matchesOnce(source *parser.Source) bool {
	key, known := an.uniqueColumns(source)
	free := func(index int) bool { return !an.fixedByTarget(parser.Column{Source: source, Index: index}) }
	return known && !slices.ContainsFunc(key, free)
}

// fixedByTarget reports whether a condition equates a column with one value for each row that an UPDATE changes.
func (an *analysis) fixedByTarget(column parser.Column) bool {
	foreign := func(ref *parser.Ref) bool { return ref.Column.Source != column.Source.Query.Target }
	correlated := func(q *parser.Query) bool { return !q.SelfContained() }
	for _, f := range an.filtersOn(column.Source) {
		if f.condition.GetSubLink() != nil { // IN allows several values
			continue
		}
		for own, other := range an.equated(f.condition) {
			value := an.Statement.Inspect(other)
			if an.Statement.IsColumn(own, column) && !slices.ContainsFunc(value.Refs, foreign) &&
				!slices.ContainsFunc(value.Queries, correlated) {
				return true
			}
		}
	}
	return false
}

// uniqueColumns returns some columns in which no two of a source's rows agree, and whether any such are known.
func (an *analysis) uniqueColumns(source *parser.Source) (key []int, known bool) {
	sub := source.Subquery()
	if sub == nil && source.Table != nil {
		for _, column := range source.PrimaryKey() {
			key = append(key, column.Index)
		}
		return key, key != nil
	}
	if sub == nil || sub.Select == nil || sub.Open || sub.GroupingSets || slices.ContainsFunc(sub.Calls, (*parser.Call).ReturnsSet) {
		return nil, false
	}
	exprs := sub.DistinctOn
	switch {
	case exprs != nil:
	case sub.Aggregates:
		exprs = sub.GroupBy
	case len(sub.Sources) == 1 && sub.Sources[0].Subquery() == nil:
		inner, known := an.uniqueColumns(sub.Sources[0])
		for _, index := range inner {
			column := parser.Column{Source: sub.Sources[0], Index: index}
			key = append(key, slices.IndexFunc(sub.Outputs, func(o parser.Output) bool { return an.Statement.IsColumn(o.Expr, column) }))
		}
		return key, known && !slices.Contains(key, -1)
	default:
		return nil, false
	}
	for _, expr := range exprs {
		key = append(key, slices.IndexFunc(sub.Outputs, func(o parser.Output) bool { return an.Statement.Same(o.Expr, expr) }))
	}
	return key, !slices.Contains(key, -1)
}
