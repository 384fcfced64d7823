package executor

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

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
		return ShiftPosition(x.CheckLiterals(st.inner), st.Text[:st.Inner()])
	}
	if st.Program.Description == nil || st.Program.LiteralsChecked(&st.Shape) {
		return nil
	}
	_, err := homeCatalog{x.session}.Describe(st.Text, st.Declared)
	return err
}

// CheckBind returns the error that Bind would give. Home reads the parameters and plans the statement over the twins.
func (x *Executor) CheckBind(st *Statement, opts Options) error {
	if !st.IsQuery() {
		return x.CheckLiterals(st)
	}
	return x.session.Consult(func(conn *pool.Conn) error {
		liftGuards(conn)
		return conn.Do(&backend.Request{SQL: st.Text, Types: st.Known().Params, Params: opts.Params, BindOnly: true})
	})
}
