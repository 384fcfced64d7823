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

// admit prepares a statement. If a change of the layout is switching its tables, it waits for that and prepares it again.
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
	x.noteRepeatability(st)
	if query := st.Program.Query(); query != nil && slices.ContainsFunc(query.Plan.Tables, showsSizes) {
		return sizes.Measure(s.Context(), s.Watcher)
	}
	if s.SnapshotsPredateLayout() && mayReadUnplanned(st.Program) {
		return s.RequireUnmoved(func(mapping.Name) bool { return true })
	}
	return nil
}

// noteRepeatability tells the session whether a change of the layout could roll the statement back and do it again.
func (x *Executor) noteRepeatability(st *Statement) {
	p := st.Program
	switch _, sets := p.Action.(*compiler.Set); {
	case sets:
		x.session.NoteSetting(st.Text)
	case changesReplicas(p), !p.Effects.ChangesLayout && (!p.OnlyReads() || p.Effects.ChangesSession):
		x.session.NoteUnrepeatable()
	}
}

// mayReadUnplanned reports whether home may read tables for a statement that the router does not plan, such as a DO block.
func mayReadUnplanned(program *compiler.Program) bool {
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
	query := program.Query()
	if query == nil {
		return false
	}
	if program.Effects.CallsOut && x.callsOnAny(query, match) {
		return true
	}
	return slices.ContainsFunc(query.Plan.Tables, func(t *planner.Table) bool {
		if isWriteTarget(t) || t.Source.Lock != nil {
			return match(t.Name, mapping.Writing)
		}
		return match(t.Name, mapping.Reading)
	})
}

func isWriteTarget(t *planner.Table) bool { return t.Source == t.Source.Query.Target }

// showsSizes reports whether an occurrence needs the columns of shunt.partitions that only the targets can fill.
func showsSizes(t *planner.Table) bool {
	isSize := func(c parser.SourceColumn) bool { return c.Uses > 0 && (c.Name == "rows" || c.Name == "bytes") }
	return t.Name == mapping.Name{Schema: "shunt", Object: "partitions"} && slices.ContainsFunc(t.Source.Columns, isSize)
}

// mayRead reports whether a query names a table, or runs code that could.
func mayRead(plan *planner.Plan, table mapping.Name) bool {
	reaches := func(t *planner.Table) bool {
		r := t.Source.Table
		usersView := r.View != nil && t.Name.Schema != "pg_catalog" && t.Name.Schema != "shunt"
		return t.Name == table || usersView || r.RunsCode && isWriteTarget(t)
	}
	usersCode := func(o *catalog.Overload) bool {
		return !o.BuiltIn() && o.Class() != catalog.Portable && o.Name.Schema != "shunt"
	}
	return slices.ContainsFunc(plan.Tables, reaches) || callsAny(plan, usersCode)
}

// avoidStrays waits until the query cannot meet strays: rows that a move has copied away and not yet deleted.
// It fails if the transaction's snapshots would show it a table as it was before a move.
func (e *execution) avoidStrays() error {
	s := e.session
	if s.SnapshotsPredateLayout() {
		if err := s.RequireUnmoved(func(table mapping.Name) bool { return mayRead(e.query.Plan, table) }); err != nil {
			return err
		}
	}
	if len(s.Layout.Strays) == 0 || e.dryRun {
		return nil
	}
	for _, t := range e.query.Plan.Tables {
		if dbs := e.straysMet(t); !dbs.Empty() {
			if err := s.AwaitSweep(t.Name, dbs); err != nil {
				return err
			}
		}
	}
	return e.err
}

// straysMet returns the targets on which an occurrence of a table could meet strays.
// A stray's key belongs to another target, so neither a statement that needs only one target nor an INSERT can meet one.
func (e *execution) straysMet(t *planner.Table) mapping.Set {
	dbs, insert := e.session.Layout.Strays[t.Name], t.Source.Query.Node.GetInsertStmt()
	switch {
	case dbs.Empty():
	case t.Distribution == nil: // strays may refer to its rows by foreign key, which would block or cascade a change
		if isWriteTarget(t) && (insert == nil || insert.OnConflictClause != nil) {
			return dbs
		}
	case isWriteTarget(t) && insert != nil:
	case t.Needed(e).Len() > 1:
		return dbs.Intersect(t.Needed(e))
	}
	return mapping.Set{}
}

// awaitMoves waits until no move holds a table that the statement locks whole. If it queued for the lock instead,
// the application would queue behind it. It returns what the names mean afterwards.
func (e *execution) awaitMoves(m *ddl.Maintenance, resolved *ddl.Resolution) (*ddl.Resolution, error) {
	for s := e.session; ; {
		admitted, err := s.Admit(func(h *mapping.Hold) bool {
			return slices.ContainsFunc(m.Locks(resolved), func(l ddl.Lock) bool { return h.Covers(l.Table, mapping.Locking) })
		})
		if admitted || err != nil {
			return resolved, err
		}
		s.SetLayout(s.Watcher.Snapshot())
		if resolved, err = e.resolveNames(&m.Question); err != nil || resolved == nil {
			return resolved, err
		}
	}
}
