package session

import "github.com/pgshunt/pgshunt/mapping"

// OwnsClock reports whether now() in a database gives the transaction's time. The first database enlisted keeps the clock.
func (s *Session) OwnsClock(db mapping.Database) bool {
	return s.tx.enlisted.Empty() || s.tx.first == db && (s.tx.block || s.tx.clock == nil)
}

// ClockKeeper returns the database whose now() is the transaction's time.
func (s *Session) ClockKeeper() mapping.Database { return s.tx.first }

// Clock returns the start of the transaction, as text.
func (s *Session) Clock() ([]byte, error) {
	if s.tx.clock != nil {
		return s.tx.clock, nil
	}
	conn, err := s.Conn(s.tx.first)
	if err == nil {
		s.tx.clock, err = conn.Call("SELECT shunt.exact_text(pg_catalog.now())")
	}
	return s.tx.clock, err
}
