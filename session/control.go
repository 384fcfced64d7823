package session

import (
	"cmp"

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

// Commit runs COMMIT, with AND CHAIN if chain is true. It reports false if the transaction had failed, and so was rolled back.
func (s *Session) Commit(chain bool) (committed bool, err error) {
	return s.finish(evCommit, "COMMIT", chain)
}

// Rollback runs ROLLBACK, with AND CHAIN if chain is true.
func (s *Session) Rollback(chain bool) error {
	_, err := s.finish(evRollback, "ROLLBACK", chain)
	return err
}

func (s *Session) finish(e event, verb string, chain bool) (committed bool, err error) {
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
		s.tx.state, s.tx.block = txOpen, true
		s.characteristics = nil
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
	s.tx.journal = append(s.tx.journal, entry)
	s.tx.isolation = cmp.Or(entry.isolation, s.tx.isolation)
	if entry.characteristic {
		s.characteristics = append(s.characteristics, entry)
	}
}

// ErrNeedsBlock refuses a statement outside a transaction block.
func ErrNeedsBlock(verb string) error {
	return sqlerr.New(pgerrcode.NoActiveSQLTransaction, verb+" can only be used in transaction blocks", "")
}

func (s *Session) warn(code, message string) {
	if s.current.Value("client_min_messages") != "error" {
		s.client.Warn(sqlerr.Warning(code, message, ""))
	}
}

// WarnInPipeline gives home's warning that a statement of the extended protocol is outside a transaction block.
// Home cannot give it, since the router wraps a pipeline in a block. From version 18, only a pipeline's first statement gets it.
func (s *Session) WarnInPipeline(verb string) {
	if s.tx.state != txImplicit || !s.tx.block {
		return
	}
	first := s.tx.enlisted.Empty() && s.tx.deferredSets == nil && len(s.tx.journal) == 1
	if first || s.HomeVersion() < 18 {
		s.warn(pgerrcode.NoActiveSQLTransaction, sqlerr.From(ErrNeedsBlock(verb)).Message)
	}
}
