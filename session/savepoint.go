package session

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// Savepoint runs SAVEPOINT.
func (s *Session) Savepoint(sql, name string) error {
	if _, err := s.savepointEvent(evSavepoint, "SAVEPOINT", ""); err != nil {
		return err
	}
	return s.runEverywhere(journalEntry{sql: sql, savepoint: name, written: s.tx.written, serial: s.nextSerial()})
}

// Release runs RELEASE SAVEPOINT.
func (s *Session) Release(sql, name string) error {
	at, err := s.savepointEvent(evSavepoint, "RELEASE SAVEPOINT", name)
	if err != nil {
		return err
	}
	later := slices.DeleteFunc(s.tx.journal[at:], func(e journalEntry) bool { return e.savepoint != "" })
	s.tx.journal = s.tx.journal[:at+len(later)]
	return s.broadcast(s.tx.enlisted, sql)
}

// Mark returns a number that is above those of the savepoints so far, and below those to come.
func (s *Session) Mark() uint64 { return s.nextSerial() }

// RollbackTo runs ROLLBACK TO SAVEPOINT. What was marked above the number that it returns is undone.
func (s *Session) RollbackTo(sql, name string) (uint64, error) {
	at, err := s.savepointEvent(evRollbackTo, "ROLLBACK TO SAVEPOINT", name)
	if err != nil {
		return 0, err
	}
	return s.tx.journal[at].serial, s.undoTo(at, sql)
}

// undoTo runs sql, which rolls back to the savepoint at a place in the journal.
func (s *Session) undoTo(at int, sql string) error {
	s.tx.journal = s.tx.journal[:at+1]
	s.tx.written = s.tx.journal[at].written
	// The rollback also undoes settings, so they must be read again wherever code may have changed them.
	s.settingsStale = s.homeDirty
	s.tx.unsyncedTargets = s.tx.changedTargets
	s.tx.redefined.undo(s.tx.journal[at].serial)
	for db := range s.tx.enlisted.All() {
		l := &s.links[db]
		l.local = slices.DeleteFunc(l.local, func(t connState) bool { return t.after > s.tx.journal[at].serial })
	}
	return s.broadcast(s.tx.enlisted, sql)
}

// savepointEvent changes the state, and returns the place in the journal of the named savepoint.
func (s *Session) savepointEvent(e event, verb, name string) (int, error) {
	state, do := s.tx.state.next(e)
	switch do {
	case doReject:
		return 0, errFailed
	case doNeedsBlock:
		return 0, ErrNeedsBlock(verb)
	default:
	}
	for at, entry := range slices.Backward(s.tx.journal) {
		if entry.savepoint == name || name == "" {
			s.tx.state = state
			return at, nil
		}
	}
	return 0, sqlerr.New(pgerrcode.InvalidSavepointSpecification, fmt.Sprintf("savepoint %q does not exist", name), "")
}

// HasSavepoint reports whether the transaction could recover from an error.
func (s *Session) HasSavepoint() bool {
	return slices.ContainsFunc(s.tx.journal, func(e journalEntry) bool { return e.savepoint != "" })
}
