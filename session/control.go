package session

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// Begin runs BEGIN, whose text may give the transaction's characteristics.
func (s *Session) Begin(sql, isolation string) error {
	was := s.tx.state
	var do effect
	if s.tx.state, do = was.next(evBegin); do == doReject {
		return errFailed
	}
	if was == txOpen {
		s.warn(pgerrcode.ActiveSQLTransaction, "there is already a transaction in progress")
	} else {
		s.characteristics = nil
	}
	s.tx.block, s.tx.alone = true, false
	return s.runEverywhere(journalEntry{sql: sql, characteristic: true, isolation: isolation})
}

// End runs COMMIT or ROLLBACK, and reports which of the two came of it.
func (s *Session) End(commit, chain bool) (committed bool, err error) {
	e, verb := evRollback, "ROLLBACK"
	if commit {
		e, verb = evCommit, "COMMIT"
	}
	var again []journalEntry
	switch explicit := s.tx.state == txOpen || s.tx.state == txFailed; {
	case chain && !explicit:
		return false, ErrNeedsBlock(verb + " AND CHAIN")
	case chain:
		again = s.characteristics
	case !explicit:
		s.warn(pgerrcode.NoActiveSQLTransaction, "there is no transaction in progress")
	}
	var do effect
	if s.tx.state, do = s.tx.state.next(e); do == doCommit {
		err = s.commit()
	} else {
		s.rollback()
	}
	if chain && err == nil {
		s.tx.state, s.tx.block, s.characteristics = txOpen, true, nil
		for _, entry := range again {
			s.record(entry)
		}
	}
	return do == doCommit, err
}

// SetCharacteristics runs SET TRANSACTION or SET CONSTRAINTS in a block.
func (s *Session) SetCharacteristics(sql string, characteristic bool, isolation string) error {
	return s.runEverywhere(journalEntry{sql: sql, characteristic: characteristic, isolation: isolation})
}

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
	s.tx.journal, s.tx.written = s.tx.journal[:at+1], s.tx.journal[at].written
	s.settingsStale, s.tx.unfollowed = s.homeDirty, s.tx.changed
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

// runEverywhere runs a statement on the databases that are enlisted now, and on those that will be.
func (s *Session) runEverywhere(entry journalEntry) error {
	for db := range s.tx.enlisted.All() {
		s.links[db].conn.OnNotice = s.onlyNotifications // the router has given any warning once
	}
	err := s.broadcast(s.tx.enlisted, entry.sql)
	for db := range s.tx.enlisted.All() {
		s.links[db].conn.OnNotice = s.notice
	}
	if err == nil {
		s.record(entry)
	}
	return err
}

func (s *Session) record(entry journalEntry) {
	s.tx.journal, s.tx.isolation = append(s.tx.journal, entry), cmp.Or(entry.isolation, s.tx.isolation)
	if entry.characteristic {
		s.characteristics = append(s.characteristics, entry)
	}
}

// ErrNeedsBlock refuses a statement outside a transaction block.
func ErrNeedsBlock(verb string) error {
	return sqlerr.New(pgerrcode.NoActiveSQLTransaction, verb+" can only be used in transaction blocks", "")
}

func (s *Session) warn(code, message string) {
	if level, _ := s.current.Get("client_min_messages"); level != "error" {
		s.client.Warn(sqlerr.Warning(code, message, ""))
	}
}
