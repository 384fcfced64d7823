package executor

import (
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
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

func (e *execution) set(set *compiler.Set) (Rows, error) {
	s := e.session
	if set.Local && !e.Simple {
		s.WarnInPipeline("SET LOCAL")
	}
	if set.Assigns && s.Foresee(string(e.st.Text), set.Name, set.Local) {
		e.release()
		return done{[]byte("SET")}, nil
	}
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
	clear(x.prepared)
	if err := x.closeAllCursors(); err != nil {
		return nil, err
	}
	return rows, x.session.Restore("", false)
}

func (e *execution) deallocate(d *compiler.Deallocate) (Rows, error) {
	if e.client.Deallocate(d.Name) && d.Name != "" {
		e.release()
		return done{[]byte("DEALLOCATE")}, nil
	}
	if delete(e.prepared, d.Name); d.Name == "" {
		clear(e.prepared)
	}
	return e.verbatim(mapping.Home, false)
}
