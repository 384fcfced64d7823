// Package executor runs programs for a session.
//
// Every kind of plan gives its rows through one pull iterator, Rows, so simple queries, portals and
// cursors share it. Rows stay the frames that PostgreSQL sent: the router looks into them only
// to merge by a sort key, or to give user-defined types home's OIDs.
package executor

import (
	"bytes"
	"errors"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

// A Client is the protocol's side of a session.
type Client interface {
	// Deallocate forgets a statement that the protocol prepared, or all if name is empty. It reports whether it knew the name.
	Deallocate(name string) bool
	// Statements gives the statements that the protocol has prepared, by name.
	Statements() iter.Seq2[string, *Statement]
	// Statement and Portal return what the protocol has made under a name, or nil.
	Statement(name string) *Statement
	Portal(name string) Portal
	// ClosePortals closes the portals that were made since one of the session's marks, or all if that is zero.
	ClosePortals(since uint64)
	// CopyIn sends a CopyInResponse, and gives the client's messages up to and including CopyDone or CopyFail.
	// Each is valid until the next, and one other goroutine may read them.
	CopyIn(response wire.Frame) iter.Seq[wire.Frame]
}

// An Executor runs one session's statements. It belongs to the session's goroutine.
type Executor struct {
	// Meter, if not nil, is told what runs and how.
	Meter *stats.Meter

	engine        *Engine
	session       *session.Session
	client        Client
	cursors       map[string]*cursor
	prepared      map[string]*prepared
	functionCalls map[uint32]*Statement // by the function's OID
	portals       int                   // counts the portals opened on databases
	// traffic, if not nil, collects what each database sends.
	traffic *traffic
	// caller is nil until the session calls a PL/Proxy function.
	caller *remote.Caller

	// These are reused, so that a cached relay allocates little.
	spare  *execution
	sql    []byte
	types  []uint32
	params []backend.Param
	bound  []int
	shared pool.SharedRead
}

// A Statement is a client's text and the program for it.
type Statement struct {
	parser.Shape
	Program *compiler.Program
	// Declared holds the parameters' types that the client gave.
	Declared []uint32
	// Named is true if the client means to run it many times, and Since is then when it said so.
	Named bool
	Since time.Time
	// inner is the statement inside EXPLAIN or DECLARE.
	inner *Statement
	// described stands in for the program's description, where that depends on the session.
	described *wire.Description
}

// Options says how to run a statement.
type Options struct {
	// Simple is true for a simple query, which has no parameters and whose client has not seen its columns.
	Simple  bool
	Params  []backend.Param
	Results wire.Formats
	// Alone is true if no other statement shares its implicit transaction.
	Alone bool
	// Page, if not zero, has rows fetched so many at a time, so that other statements can run in between.
	Page int
}

// Scan reads a text into st, which goes on pointing to it.
func (x *Executor) Scan(st *Statement, text []byte) error {
	st.Program, st.inner, st.described = nil, nil, nil
	return st.Scan(text, x.session.StandardStrings())
}

// Prepare gives a scanned statement a program that holds now.
func (x *Executor) Prepare(st *Statement) error {
	s := x.session
	s.SetLayout(s.Watcher.Snapshot())
	err := x.prepare(st)
	if err != nil && x.refreshedBy(err) {
		err = x.prepare(st)
	}
	if err != nil && sqlerr.From(err).Code == pgerrcode.ObjectNotInPrerequisiteState && s.CatalogPredatesLayout() {
		return errLayoutChanged // the twin only seems to differ from its targets
	}
	return err
}

// refreshedBy reports whether err may come of an outdated snapshot, and there is now a newer one.
func (x *Executor) refreshedBy(err error) bool {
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
		return Shifted(err, st.Text[:offset])
	}
	if explain, ok := st.Program.Action.(*compiler.Explain); ok {
		st.described = &wire.Description{Params: st.inner.Known().Params, Columns: explainColumns(explain.Format)}
	}
	return nil
}

// Shifted makes an error's position count from the start of before, which precedes the text that it is in.
func Shifted(err error, before []byte) error {
	if err == nil || sqlerr.From(err).Position == 0 {
		return err
	}
	shifted := *sqlerr.From(err)
	shifted.Position += int32(utf8.RuneCount(before))
	return &shifted
}

var errResultChanged = func() error {
	err := sqlerr.Unsupported("cached plan must not change result type", "Prepare the statement again.")
	err.Routine = "RevalidateCachedQuery" // by which asyncpg, the JDBC driver and Rails know to do that themselves
	return err
}()

func (x *Executor) compile(st *Statement, scope compiler.Scope) (err error) {
	old, types := st.Program, st.Declared
	if old != nil && old.ValidIn(scope) {
		return nil
	}
	if old != nil && old.Description != nil {
		types = old.Description.Params // the client has been told these
	}
	program := x.engine.Compiler.Cached(&st.Shape, types, scope)
	if program == nil && !x.session.Watcher.HomeIsUp() {
		program = x.withoutHome(st, types, scope)
	}
	if program == nil {
		st.Charset = x.session.Charset()
		program, err = x.engine.Compiler.Compile(compiler.Input{
			Shape: &st.Shape, Types: types, Scope: scope, Layout: x.session.Layout,
			Home: homeCatalog{x.session}, Statistics: statistics{x}, Floor: x.engine.Floor,
		})
	}
	if err != nil && disconnected(err) {
		if program = x.withoutHome(st, types, scope); program != nil {
			err = nil
		}
	}
	switch {
	case err != nil:
		return err
	case old != nil && old.Description != nil && !old.Description.SameResult(*program.Description):
		return errResultChanged
	}
	st.Program = program
	return nil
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

// Describe returns what a prepared statement takes and gives.
func (x *Executor) Describe(st *Statement) (wire.Description, error) {
	switch action := st.Program.Action.(type) {
	case *compiler.Execute:
		return x.describeExecute(st, action)
	case *compiler.Fetch:
		return x.describeFetch(st, action)
	case *compiler.Utility:
		if action.Rows {
			d, err := homeCatalog{x.session}.Describe(st.Text, st.Declared)
			if err == nil {
				st.described = &d
			}
			return d, err
		}
	}
	return st.Known(), nil
}

// Open starts a statement, preparing it again if need be.
// One that is alone is tried again if it turns out to have been planned by an outdated snapshot.
func (x *Executor) Open(st *Statement, opts Options) (Rows, error) {
	s := x.session
	const attempts = 4
	for attempt := 1; ; attempt++ {
		if err := x.admit(st); err != nil {
			return nil, err
		}
		x.Identify(st)
		alone := s.Idle() && (opts.Alone || st.Program.Effects.Standalone)
		calls := x.caller.Made()
		rows, err := x.open(st, opts, alone)
		if err == nil || attempt == attempts || x.caller.Made() != calls {
			return rows, err
		}
		if again, err := x.shouldRetry(st, err, alone); !again {
			return nil, err
		}
	}
}

var errLayoutChanged = sqlerr.New(pgerrcode.SerializationFailure, "the layout changed while the statement ran", "Retry the transaction.")

// shouldRetry reports whether a statement that failed before it gave anything can be tried again.
func (x *Executor) shouldRetry(st *Statement, cause error, alone bool) (bool, error) {
	s := x.session
	if stale, ok := errors.AsType[*unsentError](cause); ok {
		return x.refreshedBy(stale.cause), stale.cause
	}
	_, planned := st.Program.Action.(*compiler.Query)
	switch outdated := mapping.Outdated(cause); {
	case errors.Is(cause, session.ErrNotSent) && alone && planned: // another copy may serve
		x.Fail()
	case disconnected(cause) && alone && harmless(st.Program): // likewise, if its target has gone
		x.Fail()
		s.Watcher.Doubt(s.Context(), copiesRead(st.Program))
	case outdated && alone && !st.Program.Effects.MayWrite:
		x.Fail()
		if _, err := s.Watcher.Settle(s.Context()); err != nil {
			return false, cause
		}
	case outdated, sqlerr.From(cause).Code == pgerrcode.SequenceGeneratorLimitExceeded: // a sequence's former owner has retired it
		if fresh, err := s.Watcher.Refresh(s.Context()); err == nil && fresh.Committed > s.Layout.Committed {
			cause = errLayoutChanged
		}
		return false, cause
	default:
		return false, cause
	}
	return s.Watcher.Snapshot().Generation != s.Layout.Generation, cause
}

// An unsentError refuses a statement by what the snapshot says, before anything was sent.
type unsentError struct{ cause error }

func (e *unsentError) Error() string { return e.cause.Error() }
func (e *unsentError) Unwrap() error { return e.cause }

func (x *Executor) open(st *Statement, opts Options, alone bool) (Rows, error) {
	switch action := st.Program.Action.(type) {
	case *compiler.Empty:
		return tagOnly{}, nil
	case *compiler.Transaction:
		return x.transaction(st, action, opts, alone)
	}
	if err := x.session.Start(alone); err != nil {
		return nil, err
	}
	if !alone && !st.Snapshotless {
		if err := x.session.TakeSnapshots(); err != nil {
			return nil, err
		}
	}
	if offload := x.session.Replicas.Offload(); offload != nil {
		if rows, err := x.tryReplicas(offload, st, opts); rows != nil || err != nil {
			return rows, err
		}
	}
	return x.execute(st, opts)
}

func (x *Executor) execute(st *Statement, opts Options) (Rows, error) {
	e := x.newExecution(st, opts)
	rows, err := e.runGuardingSequences()
	if err != nil {
		if !e.relayStream.verbatim && (e.query != nil || st.inner != nil) {
			err = withoutPosition(err)
		}
		e.release()
	}
	return rows, err
}
