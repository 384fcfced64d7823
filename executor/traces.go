package executor

import (
	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// noteTraces tells the session what the statement, or a part of it, may leave behind on a connection.
func (e *execution) noteTraces(db mapping.Database, conn *pool.Conn) error {
	s, effects := e.session, &e.st.Program.Effects
	if effects.Sequences {
		if err := e.useSequences(db, conn); err != nil {
			return err
		}
	}
	if effects.Traces.Has(catalog.DiscardsSequences) {
		s.ForgetSequences()
	}
	if effects.Traces.Has(catalog.Notifies) {
		s.NoteNotify(db)
	}
	if !effects.ChangesSession || effects.ChangesLayout {
		return nil
	}
	if db == mapping.Home || effects.Traces.Has(catalog.SetsSettings) {
		e.noteCandidateNames()
	}
	return s.NoteCode(db, &effects.Traces)
}

// noteCandidateNames tells the session the statement's values, of which any may be the name of a setting.
func (e *execution) noteCandidateNames() {
	for _, param := range e.Params {
		e.session.NoteCandidateName(param.Value)
	}
	for i := range e.st.Literals {
		value, _ := e.st.Value(i)
		e.session.NoteCandidateName(value)
	}
}

// findUnnamedSettings brings along the settings that the statement reads, if code may have set them by names that it computed.
func (e *execution) findUnnamedSettings() error {
	traces := &e.st.Program.Effects.Traces
	if !traces.Has(catalog.ReadsSettings) || !e.session.HasUnnamed() {
		return nil
	}
	e.noteCandidateNames()
	return e.session.FindUnnamed(traces.Reads)
}
