package executor

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A prepared is a statement that SQL's PREPARE made.
type prepared struct {
	Statement
	typeNames []string
}

func (e *execution) prepareSQL(action *compiler.Prepare) (Rows, error) {
	if e.client.Statement(action.Name) != nil {
		return nil, ErrDuplicateStatement(action.Name)
	}
	x, text := e.Executor, bytes.Clone(e.st.Text[e.st.Inner():])
	rows, err := discardRows(e.textAtHome())
	if err != nil {
		return nil, err
	}
	type parameters struct {
		Types []uint32
		Names []string
	}
	name := []byte(x.session.Charset().Lossy(action.Name))
	params, err := backend.CallJSON[parameters](x.session.Held(mapping.Home).Conn, "SELECT shunt.parameters_of($1)", name)
	if err != nil {
		return nil, err
	}
	if x.prepared == nil {
		x.prepared = map[string]*prepared{}
	}
	p := &prepared{Statement{Declared: params.Types, Named: true}, params.Names}
	x.prepared[action.Name] = p
	return rows, x.Scan(&p.Statement, text)
}

// executeSQL has home evaluate the arguments, and runs the statement with them. Home words any misuse.
func (e *execution) executeSQL(action *compiler.Execute) (Rows, error) {
	p, err := e.executable(action)
	if err != nil {
		return nil, err
	}
	if p == nil || len(action.Arguments) != len(p.Declared) && len(p.Declared) > 0 {
		return e.textAtHome()
	}
	if err := e.prepare(&p.Statement); err != nil {
		return nil, err
	}
	opts := Options{Results: e.Results, Alone: e.Alone, Page: e.Page}
	if opts.Params, err = e.evaluateArguments(action.Arguments, p.typeNames); err != nil {
		return nil, err
	}
	rows, err := e.newExecution(&p.Statement, opts).runGuarded()
	if err = withoutPosition(err); err != nil && !action.Calls {
		err = &executeError{err, &p.Statement}
	}
	return rows, err
}

// An executeError is the failure of the statement that EXECUTE ran, which decides whether it can be repeated.
type executeError struct {
	cause     error
	statement *Statement
}

func (e *executeError) Error() string { return e.cause.Error() }
func (e *executeError) Unwrap() error { return e.cause }

// evaluateArguments has home evaluate EXECUTE's arguments as some types. A statement with no parameters ignores any.
func (e *execution) evaluateArguments(arguments []*parser.Template, typeNames []string) (params []backend.Param, err error) {
	if len(typeNames) == 0 {
		return nil, nil
	}
	values := make([]string, len(typeNames))
	for i, typeName := range typeNames {
		values[i] = fmt.Sprintf("shunt.exact_text((%s)::%s)", e.render(arguments[i]), typeName)
	}
	conn, err := e.session.Conn(mapping.Home)
	if err != nil {
		return nil, err
	}
	_, rows, err := conn.Rows(backend.Command("SELECT " + strings.Join(values, ", ")))
	if err != nil {
		return nil, withoutPosition(err)
	}
	for _, value := range rows[0] {
		params = append(params, backend.Param{Value: value})
	}
	return params, nil
}

const typeNamesQuery = `
	SELECT pg_catalog.convert_to(pg_catalog.json_agg(pg_catalog.format_type(t::pg_catalog.oid, -1) ORDER BY n)::pg_catalog.text, 'UTF8')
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
	p.Declared = st.Known().Params
	if len(p.Declared) == 0 {
		return p, nil
	}
	if len(action.Arguments) != len(p.Declared) {
		err := sqlerr.New(pgerrcode.SyntaxError, fmt.Sprintf("wrong number of parameters for prepared statement %q", action.Name), "")
		err.Detail = fmt.Sprintf("Expected %d parameters but got %d.", len(p.Declared), len(action.Arguments))
		return nil, err
	}
	var err error
	p.typeNames, err = session.Ask[[]string](x.session, typeNamesQuery, backend.JSON(p.Declared))
	return p, err
}

func (x *Executor) describeExecute(st *Statement, action *compiler.Execute) (wire.Description, error) {
	if named := x.client.Statement(action.Name); named != nil {
		return wire.Description{Params: st.Declared, Columns: named.Known().Columns}, nil
	}
	return homeCatalog{x.session}.Describe(st.Text, st.Declared)
}
