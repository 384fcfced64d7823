package stage

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
)

// pushDown moves conditions and limits one level nearer to a host that is a subquery or a view,
// since PostgreSQL makes no calls for the rows that they leave out.
func (s *stager) pushDown(host *parser.Query) bool {
	if s.isolated[host.Select] {
		return false
	}
	for q := host; q.Reader != nil && q.Parent.Select != nil; q = q.Parent {
		inner := q.Select
		if q.Listed() && inner.LimitCount == nil && inner.LimitOffset == nil && (s.pushConditions(q) || s.pushLimit(q)) {
			return true
		}
	}
	return false
}

func (s *stager) pushConditions(q *parser.Query) (pushed bool) {
	inner, outer := q.Select, q.Parent.Select
	if inner.DistinctClause != nil || q.Partitions != nil || q.GroupingSets {
		return false
	}
	for side := q.Reader; side.Parent != nil; side = side.Parent {
		kind := side.Parent.Join.Jointype
		if kind != pg.JoinType_JOIN_INNER && (kind != pg.JoinType_JOIN_LEFT || side != side.Parent.Left) {
			return false
		}
	}
	stays := func(ref *parser.Ref) bool {
		if ref.Kind != parser.ColumnOf || ref.Column.Source != q.Reader {
			return true
		}
		output := q.Outputs[ref.Column.Index].Expr
		return !s.repeatable(output) || s.returnsSets(output) || s.Inspect(output).Refs == nil
	}
	clause := &inner.WhereClause
	if q.Aggregates {
		clause = &inner.HavingClause
	}
	outer.WhereClause = parser.And(slices.DeleteFunc(parser.Conjuncts(outer.WhereClause), func(condition *pg.Node) bool {
		refs := s.Inspect(condition).Refs
		if refs == nil || !s.repeatable(condition) || slices.ContainsFunc(refs, stays) {
			return false
		}
		for _, ref := range refs {
			ref.Node.Node = proto.CloneOf(q.Outputs[ref.Column.Index].Expr).Node
		}
		*clause, pushed = parser.And(append(parser.Conjuncts(*clause), condition)), true
		return true
	}))
	return pushed
}

// pushLimit moves the LIMIT of a level that only passes a subquery's rows on.
func (s *stager) pushLimit(q *parser.Query) bool {
	parent, outer := q.Parent, q.Parent.Select
	if outer.LimitCount == nil || outer.LimitOffset != nil || len(parent.Sources) > 1 || parent.Aggregates || parent.Partitions != nil ||
		outer.WhereClause != nil || outer.SortClause != nil || outer.DistinctClause != nil || s.returnsSets(outer.TargetList...) {
		return false
	}
	q.Select.LimitCount, q.Select.LimitOption = outer.LimitCount, outer.LimitOption
	outer.LimitCount, outer.LimitOption = nil, pg.LimitOption_LIMIT_OPTION_DEFAULT
	return true
}
