package session

import (
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

// CanShare reports whether the statement's read of a database would give the same answer on another session's connection.
func (s *Session) CanShare(db mapping.Database) bool {
	ownTransaction := s.tx.alone && !s.tx.block && s.tx.enlisted.Empty()
	return ownTransaction && !s.held.Has(db) && s.isolation() != serializable
}

// Share runs the statement's only read, perhaps along with those of other sessions. See pool.Batcher.
func (s *Session) Share(db mapping.Database, r *pool.SharedRead) (answered bool, err error) {
	group, err := s.group(db)
	if err != nil {
		return false, err
	}
	s.leader = batchLeader{s, db}
	return group.Batcher(s.committed, s.Layout.Version).Do(r, &s.leader)
}

// A batchLeader lends a session's connection to a batch. A cancel reaches it, and the others then repeat their reads.
type batchLeader struct {
	session *Session
	db      mapping.Database
}

func (l *batchLeader) Connect() (conn *pool.Conn, clean bool, err error) {
	s := l.session
	if err = s.Canceled(); err == nil {
		err = s.acquire(l.db)
	}
	if err != nil {
		return nil, false, err
	}
	conn = s.Held(l.db)
	return conn, conn.State.DirtiedBy == 0, nil
}

func (l *batchLeader) Disconnect() {
	conn := l.session.Held(l.db)
	if !conn.Busy() {
		l.session.release(l.db)
		return
	}
	l.session.disown(l.db)
	conn.OnNotice = nil
	go func() {
		conn.Abandon()
		conn.Release()
	}()
}

// Notice passes on a notice that came in a shared read's reply.
func (s *Session) Notice(frame wire.Frame) { s.notice(frame) }
