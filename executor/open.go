package executor

import (
	"errors"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// maxAttempts bounds how often a statement is tried.
const maxAttempts = 4

// Open starts a statement, preparing it again if need be. One that is its own transaction
// is tried again if it was planned by an outdated layout, or if another copy could serve it.
func (x *Executor) Open(st *Statement, opts Options) (Rows, error) {
	for attempt := 1; ; attempt++ {
		if err := x.admit(st); err != nil {
			return nil, err
		}
		x.Identify(st)
		x.opened = st
		alone := x.session.Idle() && (opts.Alone || st.Program.Effects.Standalone)
		calls := x.caller.Made()
		rows, err := x.open(st, opts, alone)
		if err == nil || attempt == maxAttempts || x.caller.Made() != calls { // a PL/Proxy call commits by itself
			return rows, err
		}
		if err := x.prepareRetry(st, err, alone); err != nil {
			return nil, err
		}
	}
}

// prepareRetry returns nil if a statement that failed before its first row should be tried again, and otherwise its error.
// Another try can succeed only if the layout has changed, which includes which targets are up.
func (x *Executor) prepareRetry(st *Statement, cause error, alone bool) error {
	s := x.session
	if unsent, ok := errors.AsType[*unsentError](cause); ok {
		if x.refreshLayoutAfter(unsent.cause) {
			return nil
		}
		return unsent.cause
	}
	if executed, ok := errors.AsType[*executeError](cause); ok {
		st = executed.statement
	}
	switch outdated := mapping.Outdated(cause); {
	case errors.Is(cause, session.ErrNotSent) && alone && st.IsQuery(): // another copy may serve
		x.Fail()
	case disconnected(cause) && alone && st.Program.Repeatable(): // likewise, if its target has gone
		x.Fail()
		s.Watcher.Probe(s.Context(), copiesRead(st.Program.Query().Plan))
	case outdated && alone && !st.Program.Effects.MayWrite:
		x.Fail()
		if _, err := s.Watcher.Settle(s.Context()); err != nil {
			return cause
		}
	case outdated, drewFromRetired(cause): // a sequence's former owner has retired it
		if fresh, err := s.Watcher.Refresh(s.Context()); err == nil && fresh.Committed > s.Layout.Committed {
			return errLayoutChanged
		}
		return cause
	default:
		return cause
	}
	if s.Watcher.Snapshot().Generation == s.Layout.Generation {
		return cause
	}
	return nil
}

var errLayoutChanged = sqlerr.New(pgerrcode.SerializationFailure, "the layout changed while the statement ran", "Retry the transaction.")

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
		if rows, handled, err := x.tryReplicas(offload, st, opts); handled {
			return rows, err
		}
	}
	return x.execute(st, opts)
}

func (x *Executor) execute(st *Statement, opts Options) (Rows, error) {
	e := x.newExecution(st, opts)
	rows, err := e.runGuarded()
	if err != nil {
		if !e.relayStream.verbatim && (e.query != nil || st.inner != nil) {
			err = withoutPosition(err)
		}
		e.release()
	}
	return rows, err
}

// copiesRead returns the targets among which a query chooses for its copied tables.
func copiesRead(plan *planner.Plan) (targets mapping.Set) {
	for _, t := range plan.Tables {
		if t.Distribution == nil && t.Candidates.Len() > 1 {
			targets = targets.Union(t.Candidates)
		}
	}
	return targets.Without(mapping.Home)
}

// disconnected reports whether an error says only that a database could not be reached, or no longer.
func disconnected(err error) bool {
	code := sqlerr.From(err).Code
	return code == pgerrcode.ConnectionFailure || code == pgerrcode.SQLClientUnableToEstablishSQLConnection
}
