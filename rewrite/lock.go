package rewrite

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
)

// spellLocks gives each locked table a clause of its own, at its own level, so that the clause can go where it goes.
func (r *rewriter) spellLocks() {
	for _, q := range r.plan.Statement.Queries {
		if q.Select != nil {
			q.Select.LockingClause = locksOn(q.From)
		}
	}
}

func locksOn(items []*parser.Source) (clauses []*pg.Node) {
	for _, item := range items {
		for leaf := range item.Leaves() {
			if leaf.Lock != nil {
				leaf.Lock.LockedRels = []*pg.Node{pg.MakeSimpleRangeVarNode(leaf.Alias, 0)}
				clauses = append(clauses, &pg.Node{Node: &pg.Node_LockingClause{LockingClause: leaf.Lock}})
			}
		}
	}
	return clauses
}

// dropLocks takes from a query the clauses that spellLocks gave some of its items.
func dropLocks(s *pg.SelectStmt, items []*parser.Source) {
	for _, lock := range locksOn(items) {
		same := func(clause *pg.Node) bool { return clause.GetLockingClause() == lock.GetLockingClause() }
		s.LockingClause = slices.DeleteFunc(s.LockingClause, same)
	}
}
