package executor

import (
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/guc"
)

func (e *execution) set(set *compiler.Set) (Rows, error) {
	s := e.session
	if set.Local && !e.Simple {
		s.WarnInPipeline("SET LOCAL")
	}
	if set.Assigns && s.DeferSet(string(e.st.Text), set.Name, set.Local) {
		e.release()
		return tagOnly{[]byte("SET")}, nil
	}
	rows, err := discardRows(e.textAtHome())
	if err == nil && set.Resets {
		err = s.CompleteReset(set.Name, guc.Lifetime(set.Local))
	}
	return rows, err
}

func (e *execution) discard() (Rows, error) {
	x := e.Executor
	rows, err := discardRows(e.textAtHome())
	if err != nil {
		return nil, err
	}
	x.client.Deallocate("")
	clear(x.prepared)
	if err := x.closeAllCursors(); err != nil {
		return nil, err
	}
	return rows, x.session.CompleteReset("", guc.ForSession)
}
