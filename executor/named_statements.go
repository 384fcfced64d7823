package executor

import (
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// The protocol's Parse and SQL's PREPARE share one namespace. Bind, Close, EXECUTE and DEALLOCATE all work on either kind.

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
	return backend.JSON(rows)
}

func (e *execution) deallocate(d *compiler.Deallocate) (Rows, error) {
	if e.client.Deallocate(d.Name) && d.Name != "" {
		e.release()
		return tagOnly{[]byte("DEALLOCATE")}, nil
	}
	delete(e.prepared, d.Name)
	if d.Name == "" {
		clear(e.prepared)
	}
	return e.textAtHome()
}
