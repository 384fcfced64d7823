package executor

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// Known returns what a statement that has been prepared takes and gives, as far as that needs no asking.
func (st *Statement) Known() wire.Description {
	switch {
	case st.Program.Description != nil:
		return *st.Program.Description
	case st.described != nil:
		return *st.described
	}
	return wire.Description{Params: st.Declared}
}

// Redescribe is Describe for a statement that was prepared some time ago.
func (x *Executor) Redescribe(st *Statement) (wire.Description, error) {
	if failed := x.session.Failed(); failed != nil {
		if st.Program == nil || st.Known().Columns != nil || st.Program.MayGiveRows() {
			return wire.Description{}, failed
		}
		return st.Known(), nil
	}
	if err := x.Prepare(st); err != nil {
		return wire.Description{}, err
	}
	return x.Describe(st)
}

// CheckLiterals returns the error that Parse would give for a statement whose program came from the cache.
func (x *Executor) CheckLiterals(st *Statement) error {
	if st.inner != nil {
		return Shifted(x.CheckLiterals(st.inner), st.Text[:st.Inner()])
	}
	if st.Program.Description == nil || st.Program.LiteralsChecked(&st.Shape) {
		return nil
	}
	_, err := homeCatalog{x.session}.Describe(st.Text, st.Declared)
	return err
}

// CheckBind returns the error that Bind would give. Home reads the parameters and plans the statement over the twins.
func (x *Executor) CheckBind(st *Statement, opts Options) error {
	if _, planned := st.Program.Action.(*compiler.Query); !planned {
		return x.CheckLiterals(st)
	}
	return x.session.Consult(func(conn *pool.Conn) error {
		liftGuards(conn)
		return conn.Do(&backend.Request{SQL: st.Text, Types: st.Known().Params, Params: opts.Params, BindOnly: true})
	})
}

// liftGuards lets the next request, which must be unnamed so that its plan is not kept, past the twins' guards.
func liftGuards(conn *pool.Conn) {
	conn.Queue("SELECT pg_catalog.set_config('" + mapping.GuardSetting + "', 'on', true)")
}

// A misplacedError had a position in a text that the client has not seen.
type misplacedError struct{ error }

func (e misplacedError) Unwrap() error { return e.error }

// withoutPosition drops the position of an error in a text that the router wrote.
func withoutPosition(err error) error {
	if report, ok := errors.AsType[*pgconn.PgError](err); ok && report.Position != 0 {
		report.Position = 0
		return misplacedError{err}
	}
	return err
}

// Misplaced reports whether an error has lost its position, which Locate may find again.
func Misplaced(err error) bool {
	_, misplaced := errors.AsType[misplacedError](err)
	return misplaced
}

// InText reports whether an error is about a place in a statement's text.
func InText(err error) bool { return Misplaced(err) || sqlerr.From(err).Position != 0 }

// Locate gives an error its position in the client's text, if home finds the same fault there. It must follow Fail.
func (x *Executor) Locate(st *Statement, err error) error {
	if st.inner != nil {
		return Shifted(x.Locate(st.inner, err), st.Text[:st.Inner()])
	}
	_, own := homeCatalog{x.session}.Describe(st.Text, st.Declared)
	if own != nil && sqlerr.From(own).Code == sqlerr.From(err).Code {
		return own
	}
	return err
}
