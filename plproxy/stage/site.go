package stage

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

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
		ownRows := anyNode(func(n *pg.Node) bool { return s.refersTo(n, q) }, call.Node)
		at.guards = append(guardsOn(path, true), at.guards...)
		switch path = s.pathToLevel(q); {
		case !inFrom && !inList || ownRows || path == nil:
			s.refuse(call, "for each row of a subquery that is itself run for each row, or only under a condition",
				"Write the subquery as a join, with the call as a LATERAL item of FROM.")
			return nil
		case q.SelfContained() && q.SubLink != nil && !s.oneRow(q.Parent):
			s.refuse(call, "in a subquery that is run once, if some row needs it", ownSubquery)
			return nil
		}
	}
	s.classify(at, path, host)
	start := 0 // what is around a part, an aggregate or a key of GROUP BY does not decide whether that is evaluated
	for i, n := range path {
		groupKey := slices.ContainsFunc(host.GroupItems, func(item parser.GroupItem) bool { return item.Expr == n })
		if n == at.part || combinesRows(s.Call(n)) || groupKey {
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
	return call != nil && (call.Node.GetFuncCall().GetOver() != nil || call.Aggregate())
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
