package session

import (
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// This file holds what the calls of PL/Proxy functions need of a session. They are no part of its transaction.

// ID returns a number that no other session of the router has.
func (s *Session) ID() uint64 { return s.id }

// Login returns how the client logs in.
func (s *Session) Login() Login { return s.login }

// TargetDialer returns how the client connects to a target.
func (s *Session) TargetDialer(db mapping.Database) pool.Dialer {
	return s.dialer(s.login, db, s.Layout.DatabaseName(db), s.Layout.Targets[db].Config)
}

// Warn sends the client a notice.
func (s *Session) Warn(notice *pgconn.PgError) { s.client.Warn(notice) }

// HomeWrites counts the transactions through this router that may have changed something at home.
func (c *Cluster) HomeWrites() uint64 { return c.homeWrites.Load() }

// WroteHome reports whether the transaction may have changed something at home.
func (s *Session) WroteHome() bool { return s.tx.wroteHome }

// WithoutHomeWrites runs queries that only find a call's partitions, and so count for neither HomeWrites nor WroteHome.
func (s *Session) WithoutHomeWrites(run func()) {
	defer func(wrote bool) { s.tx.wroteHome = wrote }(s.tx.wroteHome)
	run()
}

// Reset has a connection's next request begin by ending all that a client's code may have left on it.
func Reset(conn *pool.Conn) { conn.QueueCommitted(resetStatements, nil) }
