package compiler

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkPrivileges returns home's "permission denied" for a statement on placed tables, or nil. Targets cannot be relied on
// for that: each sees only part of the statement, and may grant more than home. So home runs EXPLAIN on it,
// unless the role has its rights on the whole tables.
func (c *compilation) checkPrivileges(plan *planner.Plan) error {
	placed := slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool { return t.Relation != nil })
	doubtful := slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool {
		table := t.Source.Table
		return !table.Readable || !table.Writable && (t.Source == t.Source.Query.Target || t.Source.Lock != nil)
	})
	if tree := plan.Statement.Tree; !placed || !doubtful || tree.GetCallStmt() != nil || tree.GetCopyStmt() != nil {
		return nil
	}
	_, err := c.Home.Probe(slices.Concat([]byte("EXPLAIN (COSTS false) "), c.Shape.Text), c.description.Params)
	if err == nil || sqlerr.From(err).Code != pgerrcode.InsufficientPrivilege { // any other error is left to the execution
		return nil
	}
	return clientError(err)
}
