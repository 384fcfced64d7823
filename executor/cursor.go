package executor

import (
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

// A cursor is one that a database keeps for the session.
type cursor struct {
	db   mapping.Database
	held bool
}

func (e *execution) declared(d *compiler.Declaration, db mapping.Database) {
	if e.cursors == nil {
		e.cursors = map[string]cursor{}
	}
	e.cursors[d.Name] = cursor{db, d.Hold}
	if d.Hold {
		e.repin(db)
	}
}

// repin keeps the connection to a database for as long as it has a held cursor.
func (x *Executor) repin(db mapping.Database) {
	if db == mapping.Home {
		x.session.Touch(db, nil)
		return
	}
	held := false
	for _, c := range x.cursors {
		held = held || c.held && c.db == db
	}
	x.session.Pin(db, held)
}

func (e *execution) useCursor(action *compiler.Cursor) (Rows, error) {
	x := e.Executor
	if action.Closes && action.Name == "" {
		if err := x.closeCursors(); err != nil {
			return nil, err
		}
	}
	c := x.cursors[action.Name] // one that the router does not know may be home's
	rows, err := e.verbatim(c.db, false)
	if err == nil && action.Closes {
		if delete(x.cursors, action.Name); c.held || action.Name == "" {
			x.repin(c.db)
		}
	}
	return rows, err
}

// closeCursors closes the session's cursors on targets, and forgets those at home.
func (x *Executor) closeCursors() error {
	var dbs mapping.Set
	for _, c := range x.cursors {
		dbs = dbs.Union(mapping.SetOf(c.db))
	}
	clear(x.cursors)
	for db := range dbs.Minus(mapping.SetOf(mapping.Home)).All() {
		conn, err := x.session.Conn(db)
		if err != nil {
			return err
		}
		if err := conn.Do(&pool.Request{SQL: []byte("CLOSE ALL"), Simple: true}); err != nil {
			return err
		}
		x.repin(db)
	}
	return nil
}

func (x *Executor) describeFetch(st *Statement, action *compiler.Cursor) (wire.Description, error) {
	db := x.cursors[action.Name].db
	if db == mapping.Home {
		return home{x.session}.Describe(st.Text, st.Declared)
	}
	conn := x.session.Held(db)
	if conn == nil {
		return wire.Description{}, nil
	}
	d, err := conn.Describe(st.Text, nil)
	if err == nil {
		d.Columns, err = x.asHome(db, d.Columns)
	}
	return d, err
}
