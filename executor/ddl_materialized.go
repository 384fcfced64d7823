package executor

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/session"
)

func (e *execution) materialize(m *ddl.Materialization) (Rows, error) {
	if m.Refreshes {
		return e.refreshView(m)
	}
	resolved, err := e.resolveNames(&m.Question)
	if err != nil {
		return nil, err
	}
	if !resolved.ReachesPlaced() {
		return e.textAtHome()
	}
	stage, err := m.Stage()
	if err != nil {
		return nil, err
	}
	return e.withStagedRows([]string{stage}, func(home *pool.Conn) (Rows, error) {
		columns, err := home.Call("SELECT shunt.staged_columns()")
		if err != nil {
			return nil, err
		}
		create, err := m.Create(string(columns))
		if err != nil {
			return nil, err
		}
		return e.otherTextAtHome(create)
	})
}

func (e *execution) refreshView(m *ddl.Materialization) (Rows, error) {
	type description struct {
		Definition, Owner, Role string
		Columns                 []string
	}
	view, err := session.Ask[*description](e.session,
		"SELECT shunt.describe_materialized(pg_catalog.to_regclass(pg_catalog.convert_from($1, 'UTF8')))", []byte(m.Names[0]))
	if err != nil {
		return nil, err
	}
	if view == nil || m.Empty {
		return e.textAtHome()
	}
	stage, err := ddl.StageAgain(view.Definition, view.Columns)
	if err != nil {
		return nil, err
	}
	script := []string{stage}
	if view.Owner != "" { // the query runs with the owner's rights and policies
		script = []string{"SET LOCAL role = " + quote.Literal(view.Owner), stage, "SET LOCAL role = " + quote.Literal(view.Role)}
	}
	return e.withStagedRows(script, func(*pool.Conn) (Rows, error) { return e.textAtHome() })
}

// withStagedRows runs a script as if the client had sent it, and then the statement that reads the rows that it has staged.
func (e *execution) withStagedRows(script []string, fill func(home *pool.Conn) (Rows, error)) (Rows, error) {
	x := e.Executor
	x.session.OpenBlock()
	for _, sql := range script {
		if err := x.runInternal(sql); err != nil {
			return nil, withoutPosition(err)
		}
	}
	home := x.session.Held(mapping.Home)
	rows, err := discardRows(fill(home))
	if err != nil {
		return nil, err
	}
	return rows, home.Do(backend.Command("DROP TABLE " + ddl.Staging))
}

// runInternal plans and runs a statement of the router's own, which gives no rows.
func (x *Executor) runInternal(sql string) error {
	if err := x.requireEncodable(sql); err != nil {
		return err
	}
	st := &Statement{}
	if err := x.Scan(st, []byte(sql)); err != nil {
		return err
	}
	if err := x.Prepare(st); err != nil {
		return err
	}
	_, err := discardRows(x.newExecution(st, Options{Simple: true}).run())
	return err
}
