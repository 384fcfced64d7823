// Package stage takes the calls of PL/Proxy functions out of a statement, so that the planner can plan what is left.
//
// A call is made once for each row of some level, its host. The host's rows up to that point become a subquery,
// a stage, with columns for the call's arguments and empty ones for its result. The planner gathers each stage at home,
// the executor fills in the results, and the rest of the statement reads them where the call stood:
//
//	SELECT id, f(name) FROM t WHERE ok ORDER BY id LIMIT 5
//
//	SELECT "id#1", ("result#4"::text[])[1]::int
//	FROM (SELECT id, 'due', name::text, NULL FROM t WHERE ok ORDER BY id LIMIT 5) "calls#1" ("id#1", "due#2", "argument#3", "result#4")
//
// A call has effects, so a form in which it would be made more or less often than PostgreSQL makes it is refused.
package stage

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// MaxCalls bounds the calls written in one statement, since each may take a pass over all of it.
const MaxCalls = 100

// A Stage is a subquery for each of whose rows some calls are made, in order.
type Stage struct {
	// Alias is the subquery's, and no other's.
	Alias string
	Calls []*Call
	// Single is true if it has exactly one row, and no columns but those of its calls.
	Single bool
	// Outputs is set if the statement gives nothing but the result of the one call. It holds the position there of each column.
	Outputs []int
}

// A Call is one call in the text.
//
// Its columns in the stage are all text. The first is NULL if the call is not to be made, and the next hold the arguments.
// Then each of the function's outputs has one, for an array of its values in all rows of the result.
type Call struct {
	*plproxy.Function
	// Due is the position of its first column.
	Due int
	// Constants holds the arguments, if Constant says that none needs evaluating and that the call is always made.
	Constants []Constant
	Constant  bool
}

// Home answers the questions that staging has for the home database.
type Home interface {
	// Bind binds the statement's tree anew.
	Bind(tree *pg.Node) (*parser.Statement, error)
	// Columns describes a query that may use the statement's literals and parameters.
	Columns(query *pg.Node) ([]wire.Column, error)
	Function(oid uint32) (*plproxy.Function, error)
	// Overload returns the candidate that takes arguments of these types and names, or zero if it cannot tell.
	Overload(candidates, types []uint32, names []string) (uint32, error)
	Type(oid uint32) (plproxy.Type, error)
}

// A stager changes the tree one step at a time, and binds it anew after each. It keeps its first error.
type stager struct {
	*parser.Statement
	home   Home
	params []uint32
	stages []*Stage
	// functions holds what each call has been found to mean. That is nil for a function that home runs.
	functions map[*pg.FuncCall]*plproxy.Function
	// isolated holds the levels that are one call in FROM and nothing else, and rowTypes the types of the items made of them.
	isolated map[*pg.SelectStmt]bool
	rowTypes map[*pg.Node]string
	// single holds the levels that had no FROM before they got a stage, and so still have one row at most.
	single map[*pg.SelectStmt]bool
	// extraRound holds the levels that have a call beside the sets of their select list. See addExtraRound.
	extraRound map[*pg.SelectStmt]bool
	names      parser.Namer
	err        error
}

// Wanted reports whether a statement may call a PL/Proxy function.
func Wanted(statement *parser.Statement) bool {
	return slices.ContainsFunc(statement.Calls, mayBeProxy)
}

func mayBeProxy(call *parser.Call) bool {
	return call.Node.GetFuncCall() != nil && call.Any(func(o *catalog.Overload) bool { return o.Proxy })
}

// Calls returns the statement with its calls staged, and the stages. Its parameters have the given types.
func Calls(statement *parser.Statement, params []uint32, home Home) (*parser.Statement, []*Stage, error) {
	s := &stager{
		Statement:  statement,
		home:       home,
		params:     params,
		functions:  map[*pg.FuncCall]*plproxy.Function{},
		isolated:   map[*pg.SelectStmt]bool{},
		rowTypes:   map[*pg.Node]string{},
		single:     map[*pg.SelectStmt]bool{},
		extraRound: map[*pg.SelectStmt]bool{},
	}
	for s.err == nil && s.step() {
		if s.err == nil {
			s.rebind()
		}
	}
	if s.err == nil && s.typeRows() {
		s.rebind()
	}
	return s.Statement, s.stages, s.err
}

func (s *stager) rebind() {
	bound, err := s.home.Bind(s.Tree)
	if err != nil {
		s.fail(err)
		return
	}
	bound.Pinned = append(bound.Pinned, s.Pinned...)
	bound.Reworded = true
	s.Statement = bound
}

// step makes one change, and reports whether there was any left to make.
func (s *stager) step() bool {
	calls := s.pending()
	if len(calls) > MaxCalls {
		s.fail(sqlerr.New(pgerrcode.StatementTooComplex,
			fmt.Sprintf("the statement has more than %d calls of PL/Proxy functions", MaxCalls),
			"Put the arguments in a VALUES list or an array, and write the call once."))
	}
	if len(calls) == 0 || s.err != nil {
		return false
	}
	if s.isolate(calls) || slices.ContainsFunc(calls, s.expandFields) || s.expandRepeats() {
		return true
	}
	host := s.hostOf(calls[0])
	if s.listColumnsOfItems(host) || s.shareKeys(host) || s.pushDown(host) {
		return true
	}
	var sites []*site
	for _, call := range calls {
		if s.hostOf(call) == host {
			sites = append(sites, s.locate(call, host))
		}
	}
	if s.err == nil {
		s.advance(host, sites)
	}
	return true
}

// pending returns the calls that have yet to be staged.
func (s *stager) pending() []*parser.Call {
	return slices.DeleteFunc(slices.Clone(s.Calls), func(call *parser.Call) bool {
		return !mayBeProxy(call) || s.neverMade(call) || s.function(call) == nil
	})
}

// neverMade reports whether a call is in a part that PostgreSQL drops: an unread CTE, or the select list of a plain EXISTS.
func (s *stager) neverMade(call *parser.Call) bool {
	q := call.Query
	if q.InExists() && !q.Aggregates && !s.returnsSets(q.Select.TargetList...) &&
		contains(call.Node, q.Select.TargetList...) {
		return true
	}
	for ; q != nil; q = q.Parent {
		if q.CTE.Unread() {
			return true
		}
	}
	return false
}

func (s *stager) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

const ownSubquery = "Call it in the select list or the FROM of a subquery of its own, or in an earlier statement."

func (s *stager) refuse(call *parser.Call, where, hint string) {
	s.fail(sqlerr.Unsupported(fmt.Sprintf("the router cannot call PL/Proxy function %s %s", call.Name, where), hint))
}

// expr is parser.Expr.
func (s *stager) expr(sql string, args ...*pg.Node) *pg.Node {
	expr, err := parser.Expr(sql, args...)
	if err != nil {
		s.fail(err)
		return parser.Number(0)
	}
	return expr
}

// contains reports whether n is in one of the trees.
func contains(n *pg.Node, trees ...*pg.Node) bool {
	return anyNode(func(each *pg.Node) bool { return each == n }, trees...)
}

// anyNode reports whether a test is true of any node in the trees, at any depth.
func anyNode(test func(*pg.Node) bool, trees ...*pg.Node) (found bool) {
	for _, tree := range trees {
		parser.WalkNodes(tree, func(n *pg.Node) bool {
			found = found || test(n)
			return !found
		})
	}
	return found
}

// refersTo reports whether n is a reference to a source of a level.
func (s *stager) refersTo(n *pg.Node, q *parser.Query) bool {
	ref := s.Ref(n)
	return ref != nil && ref.Level == q
}

// returnsSets reports whether some expressions call a set-returning function at their own level.
func (s *stager) returnsSets(exprs ...*pg.Node) bool {
	return slices.ContainsFunc(s.Inspect(exprs...).Calls, s.returnsSet)
}

func (s *stager) returnsSet(call *parser.Call) bool {
	if f := s.functions[call.Node.GetFuncCall()]; f != nil {
		return f.Set
	}
	return call.ReturnsSet()
}

// repeatable reports whether an expression can be evaluated a second time with no difference.
func (s *stager) repeatable(expr *pg.Node) bool {
	contents := s.Inspect(expr)
	return contents.Queries == nil && !contents.Volatile()
}
