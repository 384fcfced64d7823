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
	if set.Assigns && s.DeferSet(string(e.st.Text), set.Name, set.Local) {
		e.release()
		return tagOnly{[]byte("SET")}, nil
	}
	rows, err := discardRows(e.verbatim(mapping.Home, false))
	if err == nil && set.Resets {
		err = s.CompleteReset(set.Name, set.Local)
	}
	return rows, err
}

func (e *execution) discard() (Rows, error) {
	x := e.Executor
	rows, err := discardRows(e.verbatim(mapping.Home, false))
	if err != nil {
		return nil, err
	}
	x.client.Deallocate("")
	clear(x.prepared)
	if err := x.closeAllCursors(); err != nil {
		return nil, err
	}
	return rows, x.session.CompleteReset("", false)
}

func (e *execution) deallocate(d *compiler.Deallocate) (Rows, error) {
	if e.client.Deallocate(d.Name) && d.Name != "" {
		e.release()
		return tagOnly{[]byte("DEALLOCATE")}, nil
	}
	if delete(e.prepared, d.Name); d.Name == "" {
		clear(e.prepared)
	}
	return e.verbatim(mapping.Home, false)
}
