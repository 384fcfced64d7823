package session

import (
	"context"
	"sync"
	"time"

	"github.com/pgshunt/pgshunt/deadlock"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
)

var errCanceled = sqlerr.Canceled()

// Context returns a context that Cancel ends.
func (s *Session) Context() context.Context { return s.ctx }

// Canceled returns the error for a canceled statement, or nil.
func (s *Session) Canceled() error {
	if s.canceled.Load() {
		return context.Cause(s.ctx)
	}
	return nil
}

// Cancel stops whatever the session is doing, on every database.
func (s *Session) Cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.working {
		s.stop(errCanceled)
		s.onHeld((*pool.Conn).Cancel)
	}
}

// stop makes the statement fail at its next step. The caller holds the mutex.
func (s *Session) stop(cause error) {
	s.cancel(cause)
	s.canceled.Store(true)
}

// onHeld does something to all of the session's connections at once.
func (s *Session) onHeld(do func(*pool.Conn)) {
	var all sync.WaitGroup
	for db := range s.held.All() {
		all.Go(func() { do(s.links[db].conn) })
	}
	all.Wait()
}

// SetWorking says whether the client is waiting for an answer. A cancel at any other time does nothing.
func (s *Session) SetWorking(working bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.working = working
	s.stalledAt = time.Time{}
	if s.canceled.Swap(false) {
		s.ctx, s.cancel = context.WithCancelCause(context.Background())
	}
}

// stalledSince describes the transaction to the deadlock detector, if it spans databases and has been waiting since a time.
func (s *Session) stalledSince(before time.Time) (tx deadlock.Transaction, stalled bool) {
	if !s.mu.TryLock() { // it is making progress, or being canceled
		return tx, false
	}
	defer s.mu.Unlock()
	if !s.working || s.held.Len() < 2 {
		return tx, false
	}
	if s.stalledAt.IsZero() {
		s.stalledAt = time.Now()
	}
	stalledAt := s.stalledAt
	if stalledAt.After(before) {
		return tx, false
	}
	for db := range s.held.Minus(s.standbys).All() {
		conn := s.links[db].conn
		tx.Processes = append(tx.Processes, deadlock.Process{Database: db, PID: conn.PID()})
		stalled = stalled || conn.Busy() || conn.Borrowed()
	}
	tx.Abort = func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.stalledAt.Equal(stalledAt) { // it is still the same statement
			s.stop(cause)
			s.onHeld(func(conn *pool.Conn) { conn.Interrupt(cause) })
		}
	}
	return tx, stalled
}
