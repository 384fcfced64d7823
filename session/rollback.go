package session

import (
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
)

// Fail is called after any error. Whatever the databases are still doing for the session is stopped.
func (s *Session) Fail() {
	var do effect
	s.tx.state, do = s.tx.state.next(evError)
	if do == doAbort && s.HasSavepoint() {
		s.stopRequests()
		s.undoSinceSavepoint()
		return
	}
	s.rollback()
}

// undoSinceSavepoint frees the locks taken since the last savepoint, as an error does in PostgreSQL.
func (s *Session) undoSinceSavepoint() {
	for _, entry := range slices.Backward(s.tx.journal) {
		if entry.savepoint != "" {
			_ = s.broadcast(s.tx.enlisted, "ROLLBACK TO "+quote.Ident(entry.savepoint)) // the client's ROLLBACK TO reports it
			return
		}
	}
}

// stopRequests cancels whatever the databases are still doing, and waits for them.
func (s *Session) stopRequests() {
	s.endAlignment()
	for db := range s.held.All() {
		if s.links[db].conn.Busy() {
			s.onHeld((*pool.Conn).Cancel)
			break
		}
	}
	for db := range s.held.All() {
		_ = s.links[db].conn.Drain() // the first error has been reported
	}
}

func (s *Session) rollback() {
	s.rollBackDatabases()
	s.end(doRollback)
}

func (s *Session) rollBackDatabases() {
	s.stopRequests()
	var open mapping.Set
	for db := range s.tx.enlisted.All() {
		if conn := s.links[db].conn; s.tx.block || conn.InTransaction() {
			conn.OnNotice = s.onlyNotifications
			open = open.With(db)
		}
	}
	_ = s.broadcast(open, "ROLLBACK") // a connection that this fails on is closed, to the same effect
	for db := range open.All() {
		s.links[db].conn.OnNotice = s.notice
	}
}
