package stage

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
)

// A phase is a step in the evaluation of a level. They are in order.
type phase uint8

const (
	oncePhase   phase = iota // VALUES, LIMIT, and the arguments of a function that nothing precedes in FROM
	fromPhase                // a lateral item
	wherePhase               // a condition of WHERE
	inputPhase               // what aggregates, groups and windows take
	keyPhase                 // HAVING, and what rows are sorted or compared by
	outputPhase              // the other outputs, which are computed after sorting
)

// A site is a call and its place in its host.
type site struct {
	*parser.Call
	phase phase
	// part is the expression of the oncePhase, the leaf of FROM, or the condition of WHERE that it is in.
	part *pg.Node
	// parent is the node that it is directly in.
	parent *pg.Node
	// guards holds, from the outside in, what must be true for it to be evaluated.
	guards []guard
	// grouped is true if it is in an item of GROUP BY.
	grouped bool
}

// A guard is a condition on some expressions of the statement.
type guard struct {
	sql      string
	operands []*pg.Node
}

// pathTo returns the nodes from root down to the first for which test is true.
func pathTo(root *pg.Node, test func(*pg.Node) bool) (path []*pg.Node) {
	if test(root) {
		return []*pg.Node{root}
	}
	parser.WalkNodes(root, func(n *pg.Node) bool {
		if n != root && path == nil {
			if below := pathTo(n, test); below != nil {
				path = append([]*pg.Node{root}, below...)
			}
		}
		return n == root
	})
	return path
}

// pathToLevel returns the path from its parent to a subquery of an expression or of FROM, and otherwise nil.
func (s *stager) pathToLevel(q *parser.Query) []*pg.Node {
	return pathTo(q.Parent.Node, func(n *pg.Node) bool { return s.SubLink(n) == q || q.Reader != nil && q.Reader.Node == n })
}

// guardsOn returns what the expressions on a path test before they evaluate its end.
// AND and OR count only if ordered, since PostgreSQL does not promise their order, though it keeps it.
func guardsOn(path []*pg.Node, ordered bool) (guards []guard) {
	for i := 0; i+1 < len(path); i++ {
		before := func(list []*pg.Node) []*pg.Node { return list[:max(0, slices.Index(list, path[i+1]))] }
		switch n := path[i].Node.(type) {
		case *pg.Node_CaseExpr:
			guards = append(guards, caseGuards(n.CaseExpr, path[i+1:])...)
		case *pg.Node_CoalesceExpr:
			for _, arg := range before(n.CoalesceExpr.Args) {
				guards = append(guards, guard{"pg_catalog.num_nulls($1) = 1", []*pg.Node{arg}})
			}
		case *pg.Node_BoolExpr:
			test := map[pg.BoolExprType]string{pg.BoolExprType_AND_EXPR: "$1 IS NOT FALSE", pg.BoolExprType_OR_EXPR: "$1 IS NOT TRUE"}
			for _, arg := range before(n.BoolExpr.Args) {
				if ordered {
					guards = append(guards, guard{test[n.BoolExpr.Boolop], []*pg.Node{arg}})
				}
			}
		case *pg.Node_FuncCall:
			if filter := n.FuncCall.AggFilter; ordered && filter != nil && filter != path[i+1] {
				guards = append(guards, guard{"$1 IS TRUE", []*pg.Node{filter}})
			}
		}
	}
	return guards
}

func caseGuards(c *pg.CaseExpr, below []*pg.Node) (guards []guard) {
	if below[0] == c.Arg {
		return nil
	}
	for _, branch := range c.Args {
		when := branch.GetCaseWhen()
		test := guard{"$1", []*pg.Node{when.Expr}}
		if c.Arg != nil {
			test = guard{"($1 = $2)", []*pg.Node{c.Arg, when.Expr}}
		}
		switch {
		case branch != below[0]:
			guards = append(guards, guard{test.sql + " IS NOT TRUE", test.operands})
		case below[1] == when.Result:
			return append(guards, guard{test.sql + " IS TRUE", test.operands})
		default:
			return guards
		}
	}
	return guards
}

// hostOf returns the level whose rows decide how often a call is made.
func (s *stager) hostOf(call *parser.Call) *parser.Query {
	host := call.Query
	for q := host; q.Parent != nil; q = q.Parent {
		if q == host && !q.SelfContained() || q.SubLink != nil && guardsOn(s.pathToLevel(q), false) != nil {
			host = q.Parent
		}
	}
	return host
}

// oneRow reports whether a level has no rows of its own to go through.
func (s *stager) oneRow(q *parser.Query) bool {
	return q.Select != nil && q.Select.Larg == nil && q.Select.ValuesLists == nil && (q.From == nil || s.single[q.Select])
}

// locate finds a call's place in its host. Each level between the two must evaluate it once whenever it runs itself.
func (s *stager) locate(call *parser.Call, host *parser.Query) *site {
	path := pathTo(call.Query.Node, func(n *pg.Node) bool { return n == call.Node })
	if len(path) < 2 {
		s.refuse(call, "here", ownSubquery)
		return nil
	}
	at := &site{Call: call, parent: path[len(path)-2]}
	for q := call.Query; q != host; q = q.Parent {
		inFrom := slices.Contains(q.Select.GetFromClause(), path[1]) && leafOn(path, q) != nil
		inList := s.oneRow(q) && q.Where == nil && !q.Aggregates && slices.Contains(q.Select.TargetList, path[1])
		ownRows := holds(func(n *pg.Node) bool { return s.Ref(n) != nil && s.Ref(n).Level == q }, call.Node)
		at.guards = append(guardsOn(path, true), at.guards...)
		switch path = s.pathToLevel(q); {
		case !inFrom && !inList || ownRows || path == nil:
			s.refuse(call, "for each row of a subquery that is itself run for each row, or only under a condition", "Write the subquery as a join, with the call as a LATERAL item of FROM.")
			return nil
		case q.SelfContained() && q.SubLink != nil && !s.oneRow(q.Parent):
			s.refuse(call, "in a subquery that is run once, if some row needs it", ownSubquery)
			return nil
		}
	}
	s.classify(at, path, host)
	start := 0 // what is around a part, an aggregate or a key of GROUP BY does not decide whether that is evaluated
	for i, n := range path {
		if n == at.part || combinesRows(s.Call(n)) || slices.ContainsFunc(host.GroupItems, func(item parser.GroupItem) bool { return item.Expr == n }) {
			start = i
		}
	}
	at.guards = append(guardsOn(path[start:], true), at.guards...)
	return at
}

// leafOn returns the source of a level that a path goes into, or nil.
func leafOn(path []*pg.Node, q *parser.Query) *parser.Source {
	for _, source := range q.Sources {
		if slices.Contains(path, source.Node) {
			return source
		}
	}
	return nil
}

func combinesRows(call *parser.Call) bool {
	return call != nil && (call.Node.GetFuncCall().GetOver() != nil || call.Any((*catalog.Overload).Aggregate))
}

// classify finds the phase in which a host evaluates the end of a path.
func (s *stager) classify(at *site, path []*pg.Node, host *parser.Query) {
	on := func(nodes ...*pg.Node) int {
		return slices.IndexFunc(path, func(n *pg.Node) bool { return slices.Contains(nodes, n) })
	}
	sel, leaf := host.Select, leafOn(path, host)
	values := host.Node.GetInsertStmt().GetSelectStmt().GetSelectStmt().GetValuesLists()
	windowed := slices.ContainsFunc(path, func(n *pg.Node) bool { return n.GetFuncCall().GetOver() != nil || n.GetWindowDef() != nil })
	aggregated := slices.ContainsFunc(path, func(n *pg.Node) bool { return combinesRows(s.Call(n)) && n.GetFuncCall().GetOver() == nil })
	at.grouped = slices.ContainsFunc(host.GroupItems, func(item parser.GroupItem) bool { return on(item.Expr) >= 0 })
	switch row := on(slices.Concat(values, sel.GetValuesLists())...); {
	case row >= 0:
		at.phase, at.part = oncePhase, path[row+1]
	case sel == nil:
		s.refuse(at.Call, "for each row that a statement changes", "Call it in a subquery, and join that in FROM or USING.")
	case on(sel.LimitCount, sel.LimitOffset) >= 0:
		at.phase, at.part = oncePhase, path[1]
	case leaf != nil && leaf == host.Sources[0] && leaf.Node.GetRangeFunction() != nil && itemOf(at.Call) != leaf:
		at.phase, at.part = oncePhase, argumentOn(path[on(leaf.Node):])
	case leaf != nil:
		at.phase, at.part = fromPhase, leaf.Node
	case on(sel.FromClause...) >= 0:
		s.refuse(at.Call, "in the ON of a join", "Move the condition to WHERE, or the call to a LATERAL item of FROM.")
	case on(sel.WhereClause) >= 0:
		at.phase, at.part = wherePhase, path[on(parser.Conjuncts(sel.WhereClause)...)]
	case aggregated, at.grouped, windowed && !host.Aggregates:
		at.phase = inputPhase
	case windowed:
		s.refuse(at.Call, "inside a window function over groups", ownSubquery)
	case on(slices.Concat(host.OrderBy, host.DistinctOn, []*pg.Node{sel.HavingClause})...) >= 0,
		sel.DistinctClause != nil && (host.DistinctOn == nil || host.OrderBy == nil):
		at.phase = keyPhase
	default:
		at.phase = outputPhase
	}
}

// argumentOn returns the argument of a function in FROM that a path from that item goes into.
func argumentOn(path []*pg.Node) *pg.Node {
	const depth = 3 // below the item, its list and its function
	arg := path[min(depth, len(path)-1)]
	if named := arg.GetNamedArgExpr(); named != nil {
		return named.Arg
	}
	return arg
}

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
		s.overruns[host.Select] = true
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
	return s.returnsSet(call) && !s.holdsPending(call.Node) && contains(call.Node, host.Select.TargetList...)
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
	at.part.Node = scalar(&pg.SelectStmt{TargetList: []*pg.Node{parser.Item("", &pg.Node{Node: at.part.Node})}}).Node
}
