package executor

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// refuseTablesInUse gives PostgreSQL's error for a table that one of the session's cursors reads.
// The databases cannot, for a cursor whose rows were gathered.
func (e *execution) refuseTablesInUse(resolved *ddl.Resolution) error {
	exclusion := e.st.Program.Exclusion
	for _, r := range resolved.Relations[:min(exclusion.Names, len(resolved.Relations))] {
		for _, c := range e.cursors {
			if !c.kept && slices.ContainsFunc(c.tables, func(t *planner.Table) bool { return t.Name == r.Name }) {
				return sqlerr.New(pgerrcode.ObjectInUse,
					fmt.Sprintf("cannot %s %q because it is being used by active queries in this session",
						exclusion.Verb, r.Name.Object), "")
			}
		}
	}
	return nil
}
