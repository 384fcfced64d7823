package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/reshape/sizes"
)

// admit prepares a statement by a layout that is not being switched for its tables.
func (x *Executor) admit(st *Statement) error {
	s := x.session
	for admitted := false; !admitted; {
		err := x.Prepare(st)
		if err != nil {
			return err
		}
		switch st.Program.Action.(type) {
		case *compiler.Empty, *compiler.Transaction:
			return nil
		}
		admitted, err = s.Admit(func(h *mapping.Hold) bool {
			return h.Sequences && st.Program.Effects.Sequences || x.usesAny(st, h.Covers)
		})
		if err != nil {
			return err
		}
	}
	if _, sets := st.Program.Action.(*compiler.Set); sets {
		s.NoteSetting(st.Text)
	} else if effects := &st.Program.Effects; !effects.ChangesLayout && (!st.Program.OnlyReads() || effects.ChangesSession) || changesReplicas(st.Program) {
		s.NoteUnrepeatable()
	}
	if query, ok := st.Program.Action.(*compiler.Query); ok && slices.ContainsFunc(query.Plan.Tables, showsSizes) {
		return sizes.Measure(s.Context(), s.Watcher)
	}
	if s.SnapshotsPredateLayout() && readsUnseen(st.Program) {
		return s.RequireUnmoved(func(mapping.Name) bool { return true })
	}
	return nil
}

// readsUnseen reports whether home may read tables for a statement that the router does not plan, such as a DO block.
func readsUnseen(program *compiler.Program) bool {
	switch program.Action.(type) {
	case *compiler.Define, *compiler.Materialize, *compiler.Copy:
		return true
	case *compiler.Utility:
		return program.Effects.MayWrite
	}
	return false
}

// usesAny reports whether match is true for one of a statement's uses of tables.
func (x *Executor) usesAny(st *Statement, match func(mapping.Name, mapping.Use) bool) bool {
	program := st.Program
	switch action := program.Action.(type) {
	case *compiler.CopyIn:
		return match(action.Table, mapping.Writing)
	case *compiler.CopyOut:
		program = action.Rows.Program
	case *compiler.Declare, *compiler.Explain:
		program = st.inner.Program
	case *compiler.Execute:
		p, _ := x.executable(action) // the statement reports its own errors when it runs
		if p == nil || x.prepare(&p.Statement) != nil {
			return false
		}
		program = p.Program
	}
	query, ok := program.Action.(*compiler.Query)
	if ok && program.Effects.CallsOut && x.callsOnAny(query, match) {
		return true
	}
	return ok && slices.ContainsFunc(query.Plan.Tables, func(t *planner.Table) bool {
		if changes(t) || t.Source.Lock != nil {
			return match(t.Name, mapping.Writing)
		}
		return match(t.Name, mapping.Reading)
	})
}

func changes(t *planner.Table) bool { return t.Source == t.Source.Query.Target }

// showsSizes reports whether an occurrence needs the columns of shunt.partitions that only the targets can fill.
func showsSizes(t *planner.Table) bool {
	return t.Name == mapping.Name{Schema: "shunt", Object: "partitions"} &&
		slices.ContainsFunc(t.Source.Columns, func(c parser.SourceColumn) bool { return c.Uses > 0 && (c.Name == "rows" || c.Name == "bytes") })
}

// mayRead reports whether a query names a table, or runs code that could.
func mayRead(plan *planner.Plan, table mapping.Name) bool {
	return slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool {
		r := t.Source.Table
		return t.Name == table || r.View != nil && t.Name.Schema != "pg_catalog" && t.Name.Schema != "shunt" || r.RunsCode && changes(t)
	}) || slices.ContainsFunc(plan.Statement.Calls, func(call *parser.Call) bool {
		return call.Any(func(o *catalog.Overload) bool {
			return !o.BuiltIn() && o.Class() != catalog.Portable && o.Name.Schema != "shunt"
		})
	})
}

// avoidStrays waits until the query cannot meet rows that a move has left on the wrong target.
// Those have keys of other targets, so a statement whose keys are all of one target never waits, and nor does a new row.
// It fails if the transaction's snapshots would show it a table as it was before a move.
func (e *execution) avoidStrays() error {
	if e.session.SnapshotsPredateLayout() {
		if err := e.session.RequireUnmoved(func(table mapping.Name) bool { return mayRead(e.query.Plan, table) }); err != nil {
			return err
		}
	}
	strays := e.session.Layout.Strays
	if len(strays) == 0 || e.dry {
		return nil
	}
	for _, t := range e.query.Plan.Tables {
		dbs := strays[t.Name]
		insert := t.Source.Query.Node.GetInsertStmt()
		switch {
		case dbs.Empty():
			continue
		case t.Distribution == nil: // strays refer to it, and would stop or follow a change of its rows
			if !changes(t) || insert != nil && insert.OnConflictClause == nil {
				continue
			}
		case changes(t) && insert != nil, t.Needed(e).Len() < 2:
			continue
		default:
			dbs = dbs.Intersect(t.Needed(e))
		}
		if dbs.Empty() {
			continue
		}
		if err := e.session.AwaitSweep(t.Name, dbs); err != nil {
			return err
		}
	}
	return e.err
}

// awaitMoves keeps a statement that locks whole tables from queuing behind a move of one, where the application would queue behind it.
// It returns the survey as it is afterwards.
func (e *execution) awaitMoves(m *ddl.Maintenance, survey *ddl.Survey) (*ddl.Survey, error) {
	for s := e.session; ; {
		admitted, err := s.Admit(func(h *mapping.Hold) bool {
			return slices.ContainsFunc(m.Locks(survey), func(l ddl.Lock) bool { return h.Covers(l.Table, mapping.Locking) })
		})
		if admitted || err != nil {
			return survey, err
		}
		s.SetLayout(s.Watcher.Snapshot())
		if survey, err = e.survey(&m.Question); err != nil || survey == nil {
			return survey, err
		}
	}
}
