package session

import (
	"errors"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// Consult lends a connection to home that sees what the session sees, for questions that must leave no trace:
// whatever ask does is rolled back, and its failure does not fail the transaction.
func (s *Session) Consult(ask func(*pool.Conn) error) error {
	if s.alignment.settingsForLock != nil && s.tx.enlisted.Has(mapping.Home) {
		return s.consultOnSpareConn(ask)
	}
	borrowed := !s.held.Has(mapping.Home)
	if err := s.acquire(mapping.Home); err != nil {
		return err
	}
	conn := s.links[mapping.Home].conn
	conn.OnNotice = s.onlyNotifications
	defer func() {
		conn.OnNotice = s.notice
		if borrowed {
			s.release(mapping.Home)
		}
	}()
	if !s.tx.enlisted.Has(mapping.Home) && s.tx.deferredSets != nil {
		s.prepareConn(conn, s.current)
		defer s.prepareConn(conn, s.committed)
	}
	if !s.tx.enlisted.Has(mapping.Home) || !s.tx.block {
		return ask(conn)
	}
	if err := s.TakeSnapshots(); err != nil {
		return err
	}
	conn.Queue("SAVEPOINT pgshunt")
	err := ask(conn)
	return errors.Join(err, conn.Do(backend.Command("ROLLBACK TO pgshunt; RELEASE pgshunt")))
}

// Ask is Consult for one of the router's own queries, which gives a JSON document. NULL gives the zero value.
func Ask[T any](s *Session, sql string, params ...[]byte) (answer T, err error) {
	err = s.Consult(func(conn *pool.Conn) (err error) {
		answer, err = backend.CallJSON[T](conn.Conn, sql, params...)
		return err
	})
	return answer, err
}

// consultOnSpareConn is Consult on a connection that is not the transaction's.
func (s *Session) consultOnSpareConn(ask func(*pool.Conn) error) error {
	conn, err := s.link(mapping.Home).group.Acquire(s.ctx, pool.Want{Settings: s.alignment.settingsForLock, Overdraft: shortOverdraft})
	if err != nil {
		return err
	}
	defer conn.Release()
	conn.OnNotice = nil
	s.prepareConn(conn, s.alignment.settingsForLock)
	return ask(conn)
}
