package stage

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// waitsFor reports whether another call's result goes into a call's arguments, or decides whether it is made.
func (at *site) waitsFor(other *site) bool {
	return other != at && (contains(other.Node, at.Node) ||
		slices.ContainsFunc(at.guards, func(g guard) bool { return contains(other.Node, g.operands...) }))
}

// advance stages the calls of a host that come first, or prepares for that.
func (s *stager) advance(host *parser.Query, sites []*site) {
	ready := slices.DeleteFunc(slices.Clone(sites), func(at *site) bool { return slices.ContainsFunc(sites, at.waitsFor) })
	first := slices.MinFunc(ready, func(a, b *site) int { return int(a.phase) - int(b.phase) })
	ready = slices.DeleteFunc(ready, func(at *site) bool { return at.phase != first.phase || at.part != first.part })
	if first.phase >= keyPhase && s.besideSets(host, sites) {
		s.extraRound[host.Select] = true
	}
	switch {
	case first.phase == oncePhase:
		s.evaluateOnce(host, first)
	case first.phase < keyPhase:
		s.build(host, ready, sites)
	case host.Aggregates || host.Partitions != nil:
		s.split(host, sites)
	default:
		s.advanceList(host, ready, sites)
	}
}

// advanceList is advance for a select list. Its sets run in step, and its other calls are made for each of their rows.
func (s *stager) advanceList(host *parser.Query, ready, all []*site) {
	sets := slices.DeleteFunc(slices.Clone(ready), func(at *site) bool {
		return at.Query != host || !s.returnsSet(at.Call) || s.returnsSets(at.Node.GetFuncCall().Args...)
	})
	switch {
	case len(sets) > 0:
		s.build(host, sets, all)
	case slices.ContainsFunc(host.Calls, func(call *parser.Call) bool { return s.isOwnSet(call, host) }):
		s.split(host, all)
	default:
		s.build(host, ready, all)
	}
}

// besideSets reports whether a call that gives one value is evaluated in the same step as the sets of a host's select list.
func (s *stager) besideSets(host *parser.Query, sites []*site) bool {
	sets := slices.DeleteFunc(s.Inspect(host.Select.TargetList...).Calls, func(call *parser.Call) bool { return !s.returnsSet(call) })
	nested := func(call *parser.Call) bool {
		return !slices.ContainsFunc(host.Outputs, func(o parser.Output) bool { return o.Expr == call.Node })
	}
	return len(sets) > 0 && !slices.ContainsFunc(sets, nested) && slices.ContainsFunc(sites, func(at *site) bool {
		return at.phase == outputPhase && !slices.ContainsFunc(sets, func(set *parser.Call) bool { return contains(at.Node, set.Node) })
	})
}

// isOwnSet reports whether a call gives a set in a host's select list, and has no pending call in it.
func (s *stager) isOwnSet(call *parser.Call, host *parser.Query) bool {
	return s.returnsSet(call) && !s.hasPendingCall(call.Node) && contains(call.Node, host.Select.TargetList...)
}

// evaluateOnce makes a scalar subquery of an expression that is evaluated once, and so gives its calls a host with one row.
func (s *stager) evaluateOnce(host *parser.Query, at *site) {
	if s.returnsSets(at.part) {
		s.refuse(at.Call, "where it would give a set", "Use INSERT ... SELECT.")
	}
	rows := slices.Concat(host.Select.GetValuesLists(), host.Node.GetInsertStmt().GetSelectStmt().GetSelectStmt().GetValuesLists())
	uses := 0
	for _, row := range rows {
		if slices.Contains(row.GetList().Items, at.part) {
			uses++
		}
	}
	if uses > 1 {
		s.refuse(at.Call, "as the default of several rows", "Insert one row at a time, or write the calls out.")
	}
	at.part.Node = scalar(parser.SelectValue(&pg.Node{Node: at.part.Node})).Node
}
