package parser

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
)

// Bind resolves the names of query, which is tree or the query inside it. It puts in place the
// views for which expand is true. It assumes that PostgreSQL accepts the statement, and checks nothing itself.
func Bind(tree, query *pg.Node, shape *Shape, cat catalog.Catalog, expand func(*catalog.Relation) bool) (*Statement, error) {
	b := &binder{
		Statement: &Statement{
			Tree: tree, Shape: shape, refs: map[*pg.Node]*Ref{}, calls: map[proto.Message]*Call{}, sublinks: map[*pg.Node]*Query{},
		},
		catalog: cat, expand: expand, entries: map[catalog.Key]catalog.Entry{}, links: map[*pg.SubLink]*Query{},
	}
	b.fetch(query)
	b.Root = b.level(query, nil)
	b.query(b.Root, nil)
	slices.SortStableFunc(b.Tables, func(x, y *Source) int { return slices.Compare(x.position, y.position) })
	return b.Statement, b.err
}

// A binder keeps its first error and carries on. A name that it could not look up is then bound to nothing.
type binder struct {
	*Statement
	catalog catalog.Catalog
	expand  func(*catalog.Relation) bool
	entries map[catalog.Key]catalog.Entry
	links   map[*pg.SubLink]*Query
	views   []int32 // the position of each view being expanded
	// typingRow is true inside the expression that stands for a view's row, and typedRows counts those.
	typingRow bool
	typedRows int
	err       error
}

func (b *binder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// level makes an unbound level inside parent.
func (b *binder) level(node *pg.Node, parent *Query) *Query {
	q := &Query{Node: node, Select: node.GetSelectStmt(), Parent: parent}
	if parent != nil {
		q.depth = parent.depth + 1
		parent.Children = append(parent.Children, q)
	}
	q.reach = q.depth
	b.Queries = append(b.Queries, q)
	return q
}

// uses records that q needs something of an outer level.
func (q *Query) uses(outer *Query) {
	for ; q.depth > outer.depth; q = q.Parent {
		q.reach = min(q.reach, outer.depth)
	}
}

func (b *binder) query(q *Query, outer *scope) {
	sc := &scope{outer: outer, query: q}
	switch n := q.Node.Node.(type) {
	case *pg.Node_SelectStmt:
		b.selectStmt(n.SelectStmt, sc)
	case *pg.Node_InsertStmt:
		b.insert(n.InsertStmt, sc)
	case *pg.Node_UpdateStmt:
		b.update(n.UpdateStmt, sc)
	case *pg.Node_DeleteStmt:
		b.delete(n.DeleteStmt, sc)
	case *pg.Node_MergeStmt:
		b.merge(n.MergeStmt, sc)
	default: // CALL
		b.expr(sc, &pg.Node{Node: &pg.Node_FuncCall{FuncCall: q.Node.GetCallStmt().GetFunccall()}})
	}
}

func (b *binder) with(clause **pg.WithClause, sc *scope) {
	with := *clause
	var ctes []*CTE
	for _, n := range with.GetCtes() {
		cte := &CTE{Node: n, Recursive: with.Recursive, clause: clause, node: n.GetCommonTableExpr()}
		cte.Query = b.level(cte.node.Ctequery, sc.query)
		cte.Query.CTE = cte
		ctes = append(ctes, cte)
	}
	for i, cte := range ctes {
		sc.ctes = ctes[:i]
		if with.Recursive {
			sc.ctes = ctes
		}
		b.query(cte.Query, sc)
	}
	sc.ctes = ctes
}

func (b *binder) selectStmt(s *pg.SelectStmt, sc *scope) {
	q := sc.query
	b.with(&s.WithClause, sc)
	if s.Larg != nil {
		b.setOperation(s, sc)
	} else {
		b.from(s.FromClause, sc)
		b.where(s.WhereClause, sc)
		b.values(s.ValuesLists, sc)
		b.shareSubLinks(s)
		b.outputs(s.TargetList, sc)
		b.groupBy(s.GroupClause, sc, true)
		b.expr(sc, s.HavingClause)
		b.expr(sc, s.WindowClause...)
		q.Aggregates = q.Aggregates || s.GroupClause != nil || s.HavingClause != nil
		for _, item := range s.DistinctClause {
			if item.Node != nil {
				q.DistinctOn = append(q.DistinctOn, b.sortItem(item, sc))
			}
		}
		for _, item := range s.SortClause {
			q.OrderBy = append(q.OrderBy, b.sortItem(item.GetSortBy().Node, sc))
		}
	}
	b.expr(sc, s.LimitCount, s.LimitOffset)
	for _, clause := range s.LockingClause {
		q.lock(clause.GetLockingClause(), clause.GetLockingClause().LockedRels)
	}
}

// shareSubLinks gives equal subqueries one node, in a level that compares its expressions with each other,
// as GROUP BY and DISTINCT do. Rewriting then cannot make them differ.
func (b *binder) shareSubLinks(s *pg.SelectStmt) {
	items := slices.Concat(s.TargetList, s.GroupClause, s.WindowClause, s.DistinctClause, s.SortClause, []*pg.Node{s.HavingClause})
	compares := s.GroupClause != nil || s.DistinctClause != nil
	WalkNodes(pg.MakeListNode(items), func(n *pg.Node) bool {
		compares = compares || n.GetFuncCall().GetAggDistinct() && n.GetFuncCall().AggOrder != nil
		return !compares && n.GetSubLink() == nil
	})
	var seen, holders []*pg.Node
	for i := 0; compares && i < len(items); i++ {
		expr := cmp.Or(items[i].GetResTarget().GetVal(), items[i].GetSortBy().GetNode(), items[i])
		WalkNodes(expr, func(n *pg.Node) bool {
			if n.GetSubLink() == nil {
				return true
			}
			// A key that repeats an output or another key is evaluated once, even if it is volatile.
			for j, other := range seen {
				if b.Same(other, n) && (!b.callsVolatile(n) || i >= len(s.TargetList) && holders[j] != expr && b.Same(holders[j], expr)) {
					n.Node = other.Node
					return false
				}
			}
			seen = append(seen, n)
			holders = append(holders, expr)
			return false
		})
	}
}

func (b *binder) callsVolatile(n *pg.Node) (found bool) {
	WalkNodes(n, func(n *pg.Node) bool {
		if f := n.GetFuncCall(); f != nil {
			call := Call{Overloads: b.entry(nameKey(catalog.FunctionName, f.Funcname)).Overloads}
			found = found || call.Volatile()
		}
		return !found
	})
	return found
}

func (b *binder) where(condition *pg.Node, sc *scope) {
	sc.query.Where = condition
	b.expr(sc, condition)
}

func (b *binder) setOperation(s *pg.SelectStmt, sc *scope) {
	left := b.level(Select(s.Larg), sc.query)
	b.query(left, sc)
	// A recursive CTE's right arm reads these.
	for _, output := range left.Outputs {
		sc.query.Outputs = append(sc.query.Outputs, Output{Name: output.Name})
	}
	sc.query.Open = left.Open
	b.query(b.level(Select(s.Rarg), sc.query), sc)
}

// lock applies FOR UPDATE and its kin to the named sources, or to all.
func (q *Query) lock(clause *pg.LockingClause, names []*pg.Node) {
	for _, source := range q.Sources {
		named := func(n *pg.Node) bool { return n.GetRangeVar().Relname == source.Alias }
		switch {
		case names != nil && !slices.ContainsFunc(names, named):
		case source.subquery != nil:
			source.subquery.lock(clause, nil)
		case source.Table != nil:
			source.Lock = &pg.LockingClause{
				Strength:   max(clause.Strength, source.Lock.GetStrength()),
				WaitPolicy: max(clause.WaitPolicy, source.Lock.GetWaitPolicy()),
			}
		}
	}
}

// sortItem binds an item of ORDER BY or DISTINCT ON, where an output's name beats a column's.
func (b *binder) sortItem(item *pg.Node, sc *scope) *pg.Node {
	if expr, ok := sc.query.output(item); ok {
		return expr
	}
	sc.query.Unsure = sc.query.Unsure || sc.query.Open
	b.expr(sc, item)
	return item
}

// groupBy binds the items of GROUP BY, where a column's name beats an output's.
// Only those that are in every grouping set are listed.
func (b *binder) groupBy(items []*pg.Node, sc *scope, listed bool) {
	q := sc.query
	for _, item := range items {
		if set := item.GetGroupingSet(); set != nil {
			q.GroupingSets = true
			b.groupBy(set.Content, sc, false)
			continue
		}
		if row := item.GetRowExpr(); row.GetRowFormat() == pg.CoercionForm_COERCE_IMPLICIT_CAST {
			b.groupBy(row.Args, sc, listed)
			continue
		}
		expr, isOutput := q.output(item)
		_, _, isColumn, open := sc.column(bareName(item))
		switch {
		case isColumn || !isOutput:
			b.expr(sc, item)
			expr = item
		case open && bareName(item) != "":
			expr, q.Unsure = nil, true
		}
		q.GroupItems = append(q.GroupItems, GroupItem{item, expr})
		if listed {
			q.GroupBy = append(q.GroupBy, expr)
		}
	}
}
