package executor

import (
	"bytes"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// Prepare gives a scanned statement a program that is valid for the latest layout and the session's settings.
func (x *Executor) Prepare(st *Statement) error {
	s := x.session
	s.SetLayout(s.Watcher.Snapshot())
	err := x.prepare(st)
	if err != nil && x.refreshLayoutAfter(err) {
		err = x.prepare(st)
	}
	if err != nil && sqlerr.From(err).Code == pgerrcode.ObjectNotInPrerequisiteState && s.CatalogPredatesLayout() {
		return errLayoutChanged // the old snapshot shows a twin that no longer matches its targets
	}
	return err
}

// refreshLayoutAfter reloads the layout if err may come of an outdated one. It reports whether the session now has a newer one.
func (x *Executor) refreshLayoutAfter(err error) bool {
	s := x.session
	switch sqlerr.From(err).Code {
	case pgerrcode.InsufficientPrivilege, pgerrcode.ObjectNotInPrerequisiteState, pgerrcode.SQLClientUnableToEstablishSQLConnection:
		fresh, err := s.Watcher.Refresh(s.Context())
		if err == nil && fresh.Generation != s.Layout.Generation {
			s.SetLayout(fresh)
			return true
		}
	}
	return false
}

func (x *Executor) prepare(st *Statement) error {
	s := x.session
	var scope compiler.Scope
	if !st.Control {
		if err := s.Failed(); err != nil {
			return x.errInFailedTransaction(st, err)
		}
		var err error
		if scope.Settings, scope.Private, err = s.Scope(); err != nil {
			return err
		}
		scope.Generation = s.Layout.Generation
	}
	if err := x.compile(st, scope); err != nil {
		return err
	}
	if err := s.Failed(); err != nil && !st.Program.EndsFailure() {
		return err
	}
	switch st.Program.Action.(type) {
	case *compiler.Explain, *compiler.Declare:
		return x.prepareInner(st)
	}
	return nil
}

func (x *Executor) prepareInner(st *Statement) error {
	offset := st.Inner()
	if st.inner == nil {
		inner := &Statement{Declared: st.Declared}
		if err := x.Scan(inner, bytes.Clone(st.Text[offset:])); err != nil { // a cursor outlasts the client's message
			return err
		}
		st.inner = inner
	}
	if err := x.prepare(st.inner); err != nil {
		return ShiftPosition(err, st.Text[:offset])
	}
	if explain, ok := st.Program.Action.(*compiler.Explain); ok {
		st.described = &wire.Description{Params: st.inner.Known().Params, Columns: explainColumns(explain.Format)}
	}
	return nil
}

var errResultChanged = func() error {
	err := sqlerr.Unsupported("cached plan must not change result type", "Prepare the statement again.")
	err.Routine = "RevalidateCachedQuery" // by which asyncpg, the JDBC driver and Rails know to do that themselves
	return err
}()

// compile gives a statement the program for a scope. One that had another must still give the columns that its client was told.
func (x *Executor) compile(st *Statement, scope compiler.Scope) error {
	if st.Program != nil && st.Program.ValidIn(scope) {
		return nil
	}
	var told *wire.Description
	types := st.Declared
	if st.Program != nil && st.Program.Description != nil {
		told, types = st.Program.Description, st.Program.Description.Params
	}
	program, err := x.programFor(st, types, scope)
	switch {
	case err != nil:
		return err
	case told != nil && !told.SameResult(*program.Description):
		return errResultChanged
	}
	st.Program = program
	return nil
}

// programFor finds a program in the cache, or else compiles one. While home is down, an outdated one may have to do.
func (x *Executor) programFor(st *Statement, types []uint32, scope compiler.Scope) (*compiler.Program, error) {
	s := x.session
	if program := x.engine.Compiler.Cached(&st.Shape, types, scope); program != nil {
		return program, nil
	}
	if !s.Watcher.HomeIsUp() {
		if program := x.outdatedProgram(st, types, scope); program != nil {
			return program, nil
		}
	}
	st.Charset = s.Charset()
	program, err := x.engine.Compiler.Compile(compiler.Input{
		Shape: &st.Shape, Types: types, Scope: scope, Layout: s.Layout,
		Home: homeCatalog{s}, Statistics: statistics{&x.engine.sizes, s}, Floor: x.engine.Floor,
	})
	if err != nil && disconnected(err) {
		if program := x.outdatedProgram(st, types, scope); program != nil {
			return program, nil
		}
	}
	return program, err
}

// outdatedProgram returns a program for a statement that cannot be compiled because home is down, or nil.
func (x *Executor) outdatedProgram(st *Statement, types []uint32, scope compiler.Scope) *compiler.Program {
	since := x.session.Layout.Defined
	if st.Program != nil && st.Program.CorrectIn(scope, since) {
		return st.Program
	}
	return x.engine.Compiler.Outdated(&st.Shape, types, scope, since)
}

// errInFailedTransaction returns the error for a statement in a failed transaction. As in PostgreSQL, syntax comes first.
func (x *Executor) errInFailedTransaction(st *Statement, failed error) error {
	switch trees, err := parser.Parse(&st.Shape); {
	case err != nil:
		return err
	case len(trees) == 0:
		st.Program = &compiler.Program{Action: &compiler.Empty{}}
		return nil
	}
	return failed
}

// switchForm goes on with another form of the statement's plan.
func (e *execution) switchForm(form compiler.Form) error {
	st, scope := *e.st, e.st.Program.Scope
	scope.Form = form
	if err := e.compile(&st, scope); err != nil {
		return err
	}
	e.st, e.query = &st, st.Program.Query()
	e.evaluatedValues = nil
	return nil
}
