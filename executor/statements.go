package executor

import (
	"encoding/json"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// The statements that Parse makes and those that PREPARE makes share their names, and each side's commands reach both.

// ErrDuplicateStatement refuses a second prepared statement of a name.
func ErrDuplicateStatement(name string) error {
	return sqlerr.New(pgerrcode.DuplicatePreparedStatement, fmt.Sprintf("prepared statement %q already exists", name), "")
}

// Prepared returns the statement that PREPARE made under a name, or nil.
func (x *Executor) Prepared(name string) *Statement {
	if p := x.prepared[name]; p != nil {
		return &p.Statement
	}
	return nil
}

// ClosePrepared serves the protocol's Close, which cannot fail.
func (x *Executor) ClosePrepared(name string) {
	if conn := x.session.Held(mapping.Home); conn != nil && x.prepared[name] != nil {
		conn.CloseStatement(x.session.Charset().Lossy(name))
	}
	delete(x.prepared, name)
}

const typeNamesQuery = `SELECT pg_catalog.convert_to(pg_catalog.json_agg(pg_catalog.format_type(t::pg_catalog.oid, -1) ORDER BY n)::pg_catalog.text, 'UTF8')
	FROM pg_catalog.json_array_elements_text($1) WITH ORDINALITY p (t, n)`

// executable returns the statement that EXECUTE names, or nil.
func (x *Executor) executable(action *compiler.Execute) (*prepared, error) {
	st := x.client.Statement(action.Name)
	if st == nil {
		return x.prepared[action.Name], nil
	}
	switch st.Program.Action.(type) {
	case *compiler.Execute, *compiler.Transaction, *compiler.Empty:
		return nil, sqlerr.Unsupported(fmt.Sprintf("EXECUTE cannot run prepared statement %q through the router", action.Name),
			"Send the statement itself.")
	}
	p := &prepared{Statement: *st}
	if p.Declared = st.Known().Params; len(p.Declared) == 0 {
		return p, nil
	}
	if len(action.Arguments) != len(p.Declared) {
		err := sqlerr.New(pgerrcode.SyntaxError, fmt.Sprintf("wrong number of parameters for prepared statement %q", action.Name), "")
		err.Detail = fmt.Sprintf("Expected %d parameters but got %d.", len(p.Declared), len(action.Arguments))
		return nil, err
	}
	types, _ := json.Marshal(p.Declared) // numbers cannot fail
	return p, x.session.Consult(func(conn *pool.Conn) error {
		names, err := conn.Call(typeNamesQuery, types)
		if err != nil {
			return err
		}
		return json.Unmarshal(names, &p.typeNames)
	})
}

func (x *Executor) describeExecute(st *Statement, action *compiler.Execute) (wire.Description, error) {
	if named := x.client.Statement(action.Name); named != nil {
		return wire.Description{Params: st.Declared, Columns: named.Known().Columns}, nil
	}
	return homeCatalog{x.session}.Describe(st.Text, st.Declared)
}

// noPlan marks a program that is only a description, and holds in no scope.
var noPlan = &compiler.Utility{}

// WithoutPlan returns a prepared statement without the bulk of its program.
func (st *Statement) WithoutPlan() *Statement {
	if _, planned := st.Program.Action.(*compiler.Query); !planned {
		return st
	}
	shed := *st
	shed.Program = &compiler.Program{Action: noPlan, Description: st.Program.Description}
	return &shed
}

// Usable returns the statement, or a copy of one that is shed, which may be given a program for one use.
func (st *Statement) Usable() *Statement {
	if st.Program.Action != noPlan {
		return st
	}
	usable := *st
	return &usable
}
