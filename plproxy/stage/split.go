package stage

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/parser"
)

// split puts a level's groups, windows and sets in a subquery, and leaves in it the calls that are made on their rows.
func (s *stager) split(host *parser.Query, sites []*site) {
	outer, call := host.Select, sites[0].Call
	s.spellOutputs(host, call)
	for _, at := range sites {
		apart := func(other *parser.Call) bool { return s.isOwnSet(other, host) && !contains(other.Node, at.Node) }
		if at.Query == host && s.returnsSet(at.Call) && slices.ContainsFunc(host.Calls, apart) { // they run in step
			s.refuse(at.Call, "beside another set-returning function here", "Move them to FROM.")
		}
	}
	inner := &pg.SelectStmt{
		FromClause: outer.FromClause, WhereClause: outer.WhereClause, GroupClause: outer.GroupClause, GroupDistinct: outer.GroupDistinct,
		WindowClause: outer.WindowClause, LockingClause: outer.LockingClause,
	}
	for _, item := range host.GroupItems {
		if item.Expr != nil && item.Written != item.Expr {
			item.Written.Node = proto.CloneOf(item.Expr).Node
		}
	}
	conditions := parser.Conjuncts(outer.HavingClause)
	late := slices.DeleteFunc(slices.Clone(conditions), func(condition *pg.Node) bool { return !s.hasPendingCall(condition) })
	if host.Aggregates { // HAVING keeps it one group, whatever becomes of its aggregates
		early := slices.DeleteFunc(conditions, func(condition *pg.Node) bool { return slices.Contains(late, condition) })
		inner.HavingClause = parser.And(append(early, s.expr("true")))
	}
	if len(late) > 0 && host.Partitions != nil {
		s.refuse(call, "in HAVING beside a window function", ownSubquery)
	}
	exprs := slices.Concat(late, host.OrderBy, host.DistinctOn)
	for _, output := range host.Outputs {
		exprs = append(exprs, output.Expr)
	}
	sets := s.moveComputed(host, exprs, inner)
	outer.FromClause = []*pg.Node{parser.Subselect(parser.Select(inner), &pg.Alias{Aliasname: s.names.Fresh("rows")})}
	outer.WhereClause, outer.HavingClause = parser.And(late), nil
	outer.GroupClause, outer.GroupDistinct, outer.WindowClause, outer.LockingClause = nil, false, nil, nil
	delete(s.single, outer)
	if s.extraRound[outer] && s.err == nil {
		s.addExtraRound(host, call, inner, sets)
	}
}

// moveComputed makes an output of inner of each largest part of some expressions that isComputed. It returns those that are sets.
func (s *stager) moveComputed(host *parser.Query, exprs []*pg.Node, inner *pg.SelectStmt) (sets []*pg.ResTarget) {
	moved := map[*pg.Node]bool{}
	for _, expr := range exprs {
		parser.WalkNodes(expr, func(n *pg.Node) bool {
			if moved[n] || !s.isComputed(n, host) {
				return !moved[n]
			}
			item := parser.Item(s.names.Fresh("value"), &pg.Node{Node: n.Node})
			inner.TargetList = append(inner.TargetList, item)
			if s.returnsSets(n) {
				sets = append(sets, item.GetResTarget())
			}
			n.Node, moved[n] = parser.ColumnRef(item.GetResTarget().Name).Node, true
			return false
		})
	}
	return sets
}

// isComputed reports whether n is an expression with no call in it that needs a host's rows, and nothing of a level inside that.
func (s *stager) isComputed(n *pg.Node, host *parser.Query) bool {
	switch n.Node.(type) {
	case *pg.Node_List, *pg.Node_CaseWhen, *pg.Node_NamedArgExpr, *pg.Node_ResTarget, *pg.Node_SortBy, *pg.Node_SelectStmt,
		*pg.Node_RangeSubselect, *pg.Node_RangeFunction, *pg.Node_JoinExpr, *pg.Node_CommonTableExpr, *pg.Node_RowExpr:
		return false
	}
	own := s.Inspect(n)
	if s.hasPendingCall(n) || slices.ContainsFunc(own.Refs, func(ref *parser.Ref) bool { return ref.Level != host }) ||
		slices.ContainsFunc(own.Calls, func(call *parser.Call) bool { return call.Query != host }) {
		return false
	}
	return anyNode(func(n *pg.Node) bool { return s.refersTo(n, host) || n.GetGroupingFunc() != nil }, n) ||
		slices.ContainsFunc(own.Calls, func(call *parser.Call) bool { return s.returnsSet(call) || combinesRows(call) })
}

// addExtraRound does as PostgreSQL, which evaluates what stands beside the sets of a select list once more, to find that they have ended.
// The sets of a level that was just split get one more row, which is dropped once its calls are made.
func (s *stager) addExtraRound(host *parser.Query, call *parser.Call, inner *pg.SelectStmt, sets []*pg.ResTarget) {
	outer := host.Select
	if host.Aggregates || host.Partitions != nil || outer.SortClause != nil || outer.LimitCount != nil || outer.LimitOffset != nil {
		s.refuse(call, "beside a set-returning function in the select list of this query", "Move the set-returning function to FROM.")
	}
	kept := s.names.Fresh("kept")
	rows := &pg.SelectStmt{TargetList: []*pg.Node{parser.Item(kept, s.expr("true"))}}
	end := &pg.SelectStmt{TargetList: []*pg.Node{parser.Item("", s.expr("false"))}}
	for _, set := range sets {
		rows.TargetList = append(rows.TargetList, parser.Item(set.Name, set.Val))
		end.TargetList = append(end.TargetList, parser.Item("", s.expr("NULL")))
		set.Val = parser.ColumnRef(set.Name)
	}
	both := &pg.SelectStmt{
		Op: pg.SetOperation_SETOP_UNION, All: true, Larg: parser.Select(rows).GetSelectStmt(), Rarg: parser.Select(end).GetSelectStmt(),
	}
	item := parser.Subselect(parser.Select(both), &pg.Alias{Aliasname: s.names.Fresh("sets")})
	item.GetRangeSubselect().Lateral = true
	inner.FromClause = append(inner.FromClause, item)
	inner.TargetList = append(inner.TargetList, parser.Item(kept, parser.ColumnRef(kept)))

	calls := &pg.SelectStmt{FromClause: outer.FromClause, TargetList: []*pg.Node{parser.Item(kept, parser.ColumnRef(kept))}}
	fence(calls)
	for _, output := range outer.TargetList {
		name := s.names.Fresh("output")
		calls.TargetList = append(calls.TargetList, parser.Item(name, output.GetResTarget().Val))
		output.GetResTarget().Val = parser.ColumnRef(name)
	}
	outer.FromClause = []*pg.Node{parser.Subselect(parser.Select(calls), &pg.Alias{Aliasname: s.names.Fresh("rows")})}
	outer.WhereClause = parser.ColumnRef(kept)
}
