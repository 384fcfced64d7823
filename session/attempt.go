package session

import "slices"

const attemptSavepoint = "pgshunt attempt"

// Attempt runs part of a statement under a savepoint, in a block. If run fails with an error for which undo is true,
// its work and its locks are rolled back, and the transaction goes on. If run succeeds, it must leave no request outstanding.
func (s *Session) Attempt(run func() error, undo func(error) bool) (undone bool, err error) {
	const name = `"` + attemptSavepoint + `"`
	at := len(s.tx.journal)
	entry := journalEntry{sql: "SAVEPOINT " + name, savepoint: attemptSavepoint, written: s.tx.written, serial: s.nextSerial()}
	if err := s.runEverywhere(entry); err != nil {
		return false, err
	}
	if err = run(); err != nil && undo(err) {
		s.stopRequests()
		undone, err = true, s.undoTo(at, "ROLLBACK TO "+name)
	}
	s.tx.journal = slices.Delete(s.tx.journal, at, at+1)
	if err != nil {
		return false, err
	}
	return undone, s.broadcast(s.tx.enlisted, "RELEASE "+name)
}
