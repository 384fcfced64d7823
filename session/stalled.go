package session

import (
	"time"

	"github.com/pgshunt/pgshunt/deadlock"
	"github.com/pgshunt/pgshunt/pool"
)

func (c *Cluster) register(s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions == nil {
		c.sessions = map[*Session]struct{}{}
	}
	c.sessions[s] = struct{}{}
}

func (c *Cluster) unregister(s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, s)
}

// Stalled returns the transactions on several databases whose client has been waiting for a time.
func (c *Cluster) Stalled(atLeast time.Duration) []deadlock.Transaction {
	var stalled []deadlock.Transaction
	before := time.Now().Add(-atLeast)
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := range c.sessions {
		if tx, ok := s.stalledSince(before); ok {
			stalled = append(stalled, tx)
		}
	}
	return stalled
}

func (s *Session) stalledSince(before time.Time) (tx deadlock.Transaction, stalled bool) {
	if !s.mu.TryLock() { // it is moving, or being canceled
		return tx, false
	}
	defer s.mu.Unlock()
	if !s.working || s.held.Len() < 2 {
		return tx, false
	}
	if s.noticed.IsZero() {
		s.noticed = time.Now()
	}
	noticed := s.noticed
	if noticed.After(before) {
		return tx, false
	}
	for db := range s.held.Minus(s.standbys).All() {
		conn := s.links[db].conn
		tx.Processes, stalled = append(tx.Processes, deadlock.Process{Database: db, PID: conn.PID()}), stalled || conn.Busy() || conn.Borrowed()
	}
	tx.Abort = func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.noticed.Equal(noticed) {
			s.stop(cause)
			s.onHeld(func(conn *pool.Conn) { conn.Interrupt(cause) })
		}
	}
	return tx, stalled
}
