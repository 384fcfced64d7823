package executor

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/replica"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// tryReplicas runs a statement on replicas where it can. If handled is false, the primaries must run it. That includes
// a statement that failed before its first row, since a replica has errors of its own, such as conflicts with recovery.
func (x *Executor) tryReplicas(offload *replica.Offload, st *Statement, opts Options) (rows Rows, handled bool, err error) {
	s := x.session
	inBlock := s.InBlock()
	eligible := opts.Page == 0 && offloadable(st.Program, offload.Targets) && (!inBlock || !mayReadClock(st))
	if !eligible || !s.BeginOffload(offload) {
		return nil, false, nil
	}
	rows, err = x.execute(st, opts)
	switch {
	case err == nil && inBlock:
		return &offloadedRows{rows, s}, true, nil
	case err == nil:
		return rows, true, nil
	}
	retry := s.MayRetryOnPrimary() && sqlerr.From(err).Code != pgerrcode.QueryCanceled
	s.EndOffload()
	if retry {
		err = s.Canceled()
	}
	return nil, err != nil, err
}

// offloadable reports whether a program only reads, and some of that on one of the given targets.
func offloadable(p *compiler.Program, targets mapping.Set) bool {
	if !p.Repeatable() {
		return false
	}
	plan := p.Query().Plan
	if plan.Tables == nil { // it may call a mapped function
		return !plan.Whole.Has(mapping.Home) && !callsVolatile(plan)
	}
	onTargets := func(t *planner.Table) bool { return !t.Candidates.Intersect(targets).Empty() }
	isSequence := func(t *planner.Table) bool { return t.Source.Table.Kind == "S" }
	return slices.ContainsFunc(plan.Tables, onTargets) && !slices.ContainsFunc(plan.Tables, isSequence) && !callsVolatile(plan)
}

// mayReadClock reports whether a query may depend on when its transaction began, itself or through a user's code.
func mayReadClock(st *Statement) bool {
	query := st.Program.Query()
	hidesCode := func(t *planner.Table) bool { return t.Source.Table.View != nil || t.Source.Table.RowSecurity }
	mayRead := func(o *catalog.Overload) bool {
		return !o.BuiltIn() && o.Volatility != "i" || o.Class() == catalog.OneDatabase
	}
	return st.ReadsClock || query.Script.Clock || slices.ContainsFunc(query.Plan.Tables, hidesCode) || callsAny(query.Plan, mayRead)
}

// offloadedRows is the result of a statement that has left its transaction block for replicas.
type offloadedRows struct {
	Rows
	session *session.Session
}

func (d *offloadedRows) Close() {
	d.Rows.Close()
	d.session.EndOffload()
}

var replicaProcedures = []string{"add_replica", "remove_replica", "enable_read_only_offload", "disable_read_only_offload"}

// changesReplicas reports whether a program calls a procedure whose work is no part of a change of the layout.
func changesReplicas(p *compiler.Program) bool {
	return p.Effects.ChangesLayout && p.Query() != nil &&
		callsAny(p.Query().Plan, func(o *catalog.Overload) bool { return slices.Contains(replicaProcedures, o.Name.Object) })
}
