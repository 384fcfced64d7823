package planner

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// Copies have the same rows, but not in the same order. A write that could tell must be worked out once, and its result shipped.

// seesOrder reports whether a level's result may depend on how its rows are stored.
func (p *planner) seesOrder(q *parser.Query) bool {
	var returned []*parser.Ref // only one copy's reach the client
	if q.Returning != nil {
		returned = p.Statement.Inspect(*q.Returning...).Refs
	}
	return limited(q) && q.SubLink.GetSubLinkType() != pg.SubLinkType_EXISTS_SUBLINK || q.DistinctOn != nil || q.Partitions != nil ||
		q.JSONAggregates || q.SubLink.GetSubLinkType() == pg.SubLinkType_ARRAY_SUBLINK ||
		slices.ContainsFunc(q.Calls, p.aggregatesInOrder) ||
		slices.ContainsFunc(q.Refs, func(ref *parser.Ref) bool { return ref.Kind == parser.SystemOf && !slices.Contains(returned, ref) }) ||
		p.choosesAMatch(q)
}

func (p *planner) aggregatesInOrder(call *parser.Call) bool {
	if !call.Any((*catalog.Overload).Aggregate) {
		return false
	}
	switch name, known := splittable(call); {
	case !known:
		return true
	case name == "sum" || Averages(name):
		column, ok := p.Statement.Column(call.Node.GetFuncCall().Args[0])
		return !ok || p.definition(column) == nil || slices.Contains([]uint32{pgtype.Float4OID, pgtype.Float8OID}, p.definition(column).Type)
	}
	return false
}

// choosesAMatch reports whether an UPDATE takes values from one of what may be several rows that match.
func (p *planner) choosesAMatch(q *parser.Query) bool {
	update := q.Node.GetUpdateStmt()
	if update == nil || !slices.ContainsFunc(p.Statement.Inspect(update.TargetList...).Refs, func(ref *parser.Ref) bool {
		return ref.Level == q && ref.Column.Source != q.Target
	}) {
		return false
	}
	return slices.ContainsFunc(q.Sources, func(s *parser.Source) bool { return s != q.Target && s.Join == nil && !p.matchesOnce(s) })
}

// matchesOnce reports whether each changed row fixes a key of a source.
func (p *planner) matchesOnce(source *parser.Source) bool {
	key, keyed := p.uniqueColumns(source)
	return keyed && !slices.ContainsFunc(key, func(index int) bool {
		for _, f := range p.filtersOn(source) {
			for own, other := range p.equated(f.condition) {
				foreign := func(ref *parser.Ref) bool { return ref.Column.Source != source.Query.Target }
				if p.isColumn(own, parser.Column{Source: source, Index: index}) && !slices.ContainsFunc(p.Statement.Inspect(other).Refs, foreign) {
					return false
				}
			}
		}
		return true
	})
}

// uniqueColumns returns some columns in which no two of a source's rows agree, and whether any such are known.
func (p *planner) uniqueColumns(source *parser.Source) (key []int, known bool) {
	sub := source.Subquery()
	if sub == nil && source.Table != nil {
		for i, column := range source.Table.Columns {
			if column.PrimaryKey {
				key = append(key, i)
			}
		}
		return key, key != nil
	}
	if sub == nil || sub.Select == nil || sub.Open || sub.GroupingSets || slices.ContainsFunc(sub.Calls, returnsSet) {
		return nil, false
	}
	exprs := sub.DistinctOn
	switch {
	case exprs != nil:
	case sub.Aggregates:
		exprs = sub.GroupBy
	case len(sub.Sources) == 1 && sub.Sources[0].Subquery() == nil:
		inner, known := p.uniqueColumns(sub.Sources[0])
		for _, index := range inner {
			column := parser.Column{Source: sub.Sources[0], Index: index}
			key = append(key, slices.IndexFunc(sub.Outputs, func(o parser.Output) bool { return p.isColumn(o.Expr, column) }))
		}
		return key, known && !slices.Contains(key, -1)
	default:
		return nil, false
	}
	for _, expr := range exprs {
		key = append(key, slices.IndexFunc(sub.Outputs, func(o parser.Output) bool { return p.Statement.Same(o.Expr, expr) }))
	}
	return key, !slices.Contains(key, -1)
}
