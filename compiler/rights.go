package compiler

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkPrivileges returns home's refusal of a statement on placed tables, or nil. A target is asked only for what the result
// needs, and may grant more than home. So unless the role has its rights on whole tables, home checks them, by EXPLAIN.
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
	if err == nil || sqlerr.From(err).Code != pgerrcode.InsufficientPrivilege { // running it may never meet another error
		return nil
	}
	return clientError(err)
}
