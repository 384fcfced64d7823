package executor

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// verbatim runs the client's text on one database.
func (e *execution) verbatim(db mapping.Database, simple bool) (Rows, error) {
	request, err := e.original(db)
	if err != nil {
		return nil, err
	}
	request.Simple = request.Simple || simple
	return e.single(db, &request, true)
}

func (e *execution) utility(u *compiler.Utility) (Rows, error) {
	if !e.st.Program.Effects.Indirect || !e.placed() {
		// COPY takes no parameters, and only as a simple query does it end with exactly one ReadyForQuery.
		return e.verbatim(e.choose(u.Choice, mapping.Set{}), u.Copies)
	}
	before, err := e.digest(e.session.Layout)
	if err != nil {
		return nil, err
	}
	x, layout := e.Executor, e.session.Layout
	rows, err := finished(e.verbatim(mapping.Home, false))
	if err != nil {
		return nil, err
	}
	if after, err := x.digest(layout); err != nil || bytes.Equal(before, after) {
		return rows, err
	}
	return nil, sqlerr.Unsupported("this statement would change, at home alone, an object that a target has too",
		"Make the change directly at home and on the targets, and then repeat the calls that placed the tables that it affects.")
}

func (e *execution) placed() bool {
	return len(e.session.Layout.Relations)+len(e.session.Layout.Functions) > 0
}

// digest returns a digest of home's definitions of all that the targets have too.
func (x *Executor) digest(layout *mapping.Snapshot) ([]byte, error) {
	placed := struct {
		Relations []mapping.Name `json:"relations"`
		Objects   []string       `json:"objects"`
	}{[]mapping.Name{}, slices.AppendSeq([]string{}, maps.Keys(layout.Objects))}
	for name, relation := range layout.Relations {
		if !relation.Targets().Empty() {
			placed.Relations = append(placed.Relations, name)
		}
	}
	document, _ := json.Marshal(placed) // strings cannot fail
	conn, err := x.session.Conn(mapping.Home)
	if err != nil {
		return nil, err
	}
	return conn.Call("SELECT shunt.placed_digest($1)", document)
}

func (e *execution) set(set *compiler.Set) (Rows, error) {
	s := e.session
	rows, err := finished(e.verbatim(mapping.Home, false))
	if err == nil && set.Resets {
		err = s.Restore(set.Name, set.Local)
	}
	return rows, err
}

func (e *execution) discard() (Rows, error) {
	x := e.Executor
	rows, err := finished(e.verbatim(mapping.Home, false))
	if err != nil {
		return nil, err
	}
	x.client.Deallocate("")
	if err := x.closeCursors(); err != nil {
		return nil, err
	}
	return rows, x.session.Restore("", false)
}

func (e *execution) deallocate(d *compiler.Deallocate) (Rows, error) {
	if e.client.Deallocate(d.Name) && d.Name != "" {
		e.release()
		return done{[]byte("DEALLOCATE")}, nil
	}
	return e.verbatim(mapping.Home, false)
}

func (x *Executor) transaction(st *Statement, t *compiler.Transaction, opts Options, alone bool) (Rows, error) {
	s, sql, tag := x.session, string(st.Text), t.Tag
	var err error
	switch t.Verb {
	case compiler.Begin:
		err = s.Begin(sql)
	case compiler.Commit, compiler.Rollback:
		var committed bool
		if committed, err = s.End(t.Verb == compiler.Commit, t.Chain); !committed {
			tag = "ROLLBACK"
		}
	case compiler.Savepoint:
		err = s.Savepoint(sql, t.Savepoint)
	case compiler.Release:
		err = s.Release(sql, t.Savepoint)
	case compiler.RollbackTo:
		err = s.RollbackTo(sql, t.Savepoint)
	case compiler.SetTransaction, compiler.SetConstraints:
		if err = s.Start(alone); err == nil && !s.InBlock() { // home warns that it has no effect
			return x.newExecution(st, opts).verbatim(mapping.Home, false)
		} else if err == nil {
			err = s.Configure(sql, t.Verb == compiler.SetTransaction)
		}
	}
	return done{[]byte(tag)}, err
}
