package executor

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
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
	rows, err := discardRows(e.verbatim(mapping.Home, false))
	if err != nil {
		return nil, err
	}
	document, err := x.session.Held(mapping.Home).Call("SELECT shunt.parameters_of($1)", []byte(x.session.Charset().Lossy(action.Name)))
	if err != nil {
		return nil, err
	}
	var params struct {
		Types []uint32
		Names []string
	}
	if err := json.Unmarshal(document, &params); err != nil {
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
		return e.verbatim(mapping.Home, false)
	}
	if err := e.prepare(&p.Statement); err != nil {
		return nil, err
	}
	opts := Options{Results: e.Results, Alone: e.Alone, Page: e.Page}
	if len(p.Declared) > 0 {
		sql := []byte("SELECT ")
		for i, argument := range action.Arguments {
			sql = append(argument.Append(append(sql, "shunt.exact_text(("...), e), ")::"+p.typeNames[i]+"),"...)
		}
		conn, err := e.session.Conn(mapping.Home)
		if err != nil {
			return nil, err
		}
		_, rows, err := conn.Rows(&backend.Request{SQL: sql[:len(sql)-1], Simple: true})
		if err != nil {
			return nil, withoutPosition(err)
		}
		for _, value := range rows[0] {
			opts.Params = append(opts.Params, backend.Param{Value: value})
		}
	}
	rows, err := e.newExecution(&p.Statement, opts).run()
	return rows, withoutPosition(err)
}

// listStatements returns the protocol's statements as JSON, with the columns of pg_prepared_statements.
func (x *Executor) listStatements() []byte {
	type row struct {
		Name       string    `json:"name"`
		Statement  string    `json:"statement"`
		Time       time.Time `json:"prepare_time"`
		Parameters []uint32  `json:"parameter_types"`
		Results    []uint32  `json:"result_types"`
		FromSQL    bool      `json:"from_sql"`
	}
	rows := []row{}
	for name, st := range x.client.Statements() {
		r := row{Name: name, Statement: string(st.Text), Time: st.Since, Parameters: []uint32{}}
		if d := st.Program.Description; d != nil {
			r.Parameters = append(r.Parameters, d.Params...)
			for _, column := range d.Columns {
				r.Results = append(r.Results, column.Type)
			}
		}
		rows = append(rows, r)
	}
	document, _ := json.Marshal(rows) // these types cannot fail
	return document
}
