package session

import (
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func (s *Session) release(db mapping.Database) {
	s.disown(db)
	s.links[db].conn.Release()
}

// disown makes a connection no longer the session's. No cancel of the session's reaches it afterwards.
func (s *Session) disown(db mapping.Database) {
	s.mu.Lock()
	s.held, s.standbys = s.held.Without(db), s.standbys.Without(db)
	s.mu.Unlock()
	s.links[db].pinned = false
}

// releaseUnpinned gives back the connections that nothing pins.
func (s *Session) releaseUnpinned() {
	for db := range s.held.All() {
		l := &s.links[db]
		if lost := l.conn.Broken(); l.pinned && lost != nil {
			s.lost = sqlerr.Fatal(lost)
		}
		if l.pinned && s.lost == nil {
			continue
		}
		s.leaveSequences(db)
		if l.pinned { // what pinned it must not reach another client
			l.conn.Discard()
		} else if !s.committed.SameCustomNames(l.conn.State.Settings) { // the next holder must know which custom settings are defined
			s.prepareConn(l.conn, s.committed)
		}
		s.release(db)
	}
}

// Pin says whether the session keeps its connection to a database between transactions.
// The connection stays pinned regardless if code has left state on it.
func (s *Session) Pin(db mapping.Database, pinned bool) {
	l := &s.links[db]
	l.pinned = pinned || s.pinnedByCode.Has(db) || s.unnamed.Has(db) || s.seeded.Has(db)
	if l.pinned {
		l.conn.Detach()
	}
}
