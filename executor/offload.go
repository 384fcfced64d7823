package executor

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/replica"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// tryReplicas runs a statement on replicas where it can. It returns nothing if the primaries are to run it,
// which they also do if it fails before its first row: a replica has errors of its own, such as conflicts with recovery.
func (x *Executor) tryReplicas(offload *replica.Offload, st *Statement, opts Options) (Rows, error) {
	s := x.session
	inBlock := s.InBlock()
	if opts.Page > 0 || !offloadable(st.Program, offload.Targets) || inBlock && mayReadClock(st) || !s.BeginDetour(offload) {
		return nil, nil
	}
	rows, err := x.execute(st, opts)
	switch {
	case err == nil && inBlock:
		return &detoured{rows, s}, nil
	case err == nil:
		return rows, nil
	}
	again := s.Detoured() && sqlerr.From(err).Code != pgerrcode.QueryCanceled
	if s.EndDetour(); again {
		return nil, s.Canceled()
	}
	return nil, err
}

// offloadable reports whether a program only reads, and some of that on one of the given targets.
func offloadable(p *compiler.Program, targets mapping.Set) bool {
	if !harmless(p) {
		return false
	}
	plan := p.Action.(*compiler.Query).Plan
	return (slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool { return !t.Candidates.Intersect(targets).Empty() }) ||
		plan.Tables == nil && !plan.Whole.Has(mapping.Home)) &&
		!slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool { return t.Source.Table.Kind == "S" }) &&
		!slices.ContainsFunc(plan.Statement.Calls, func(c *parser.Call) bool { return c.Any((*catalog.Overload).Volatile) })
}

// mayReadClock reports whether a query may depend on when its transaction began, itself or through a user's code.
func mayReadClock(st *Statement) bool {
	query := st.Program.Action.(*compiler.Query)
	return st.ReadsClock || query.Script.Clock ||
		slices.ContainsFunc(query.Plan.Tables, func(t *planner.Table) bool { return t.Source.Table.View != nil || t.Source.Table.RowSecurity }) ||
		slices.ContainsFunc(query.Plan.Statement.Calls, func(c *parser.Call) bool {
			return c.Any(func(o *catalog.Overload) bool {
				return !o.BuiltIn() && o.Volatility != "i" || o.Class() == catalog.OneDatabase
			})
		})
}

// detoured is the result of a statement that has left its transaction block for replicas.
type detoured struct {
	Rows
	session *session.Session
}

func (d *detoured) Close() {
	d.Rows.Close()
	d.session.EndDetour()
}

var replicaProcedures = []string{"add_replica", "remove_replica", "enable_read_only_offload", "disable_read_only_offload"}

// changesReplicas reports whether a program calls a procedure whose work is no part of a change of the layout.
func changesReplicas(p *compiler.Program) bool {
	query, ok := p.Action.(*compiler.Query)
	return ok && p.Effects.ChangesLayout && slices.ContainsFunc(query.Plan.Statement.Calls, func(c *parser.Call) bool {
		return c.Any(func(o *catalog.Overload) bool { return slices.Contains(replicaProcedures, o.Name.Object) })
	})
}
