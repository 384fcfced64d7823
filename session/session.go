// Package session holds what one client has on the databases: its transaction, its connections and its settings.
//
// Connections are taken when a statement first needs them and go back when the transaction ends. Settings
// follow the session to each of them. What cannot follow, such as a temporary table, pins its connection.
// A Session belongs to one goroutine; only Cancel may be called from another.
//
// The session runs no statement of the client's. Before the executor sends one, it tells the session what
// that may do, by the Note methods, so that the session knows where to commit and what to read back afterwards.
package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/wire"
)

// A Client receives what the databases say apart from results.
type Client interface {
	// Notice takes a NoticeResponse or a NotificationResponse, which is valid only during the call.
	Notice(wire.Frame)
	Warn(*pgconn.PgError)
	Parameter(name, value string)
}

// A Session is one client's state on the databases.
type Session struct {
	*Cluster
	// Layout is the snapshot by which the current statement runs.
	Layout *mapping.Snapshot

	id     uint64
	pid    uint32 // the process id that the client was given
	login  Login
	client Client
	notice func(wire.Frame) // forwardNotice, bound once

	// These last for the session.
	sessionSettings
	// lastDraw is the serial of the last statement that may have called nextval. saves counts the calls of saveSequences.
	lastDraw, saves uint64
	// lost is set once state that the client relies on is gone. The session must then end.
	lost error

	// These last for a transaction. The characteristics, which AND CHAIN repeats, outlast the rollback of a failed one.
	tx              transaction
	characteristics []journalEntry

	// These last for a statement. offloaded is nil unless it may read on replicas.
	alignment alignment
	leader    batchLeader
	offloaded *offloadedStatement

	// mu guards what other goroutines use to cancel. It keeps a connection from being released while a cancel is on its way to it.
	mu        sync.Mutex
	links     []link // by database
	held      mapping.Set
	standbys  mapping.Set // those of held that are replicas
	working   bool
	stalledAt time.Time // when Stalled first saw the current work
	ctx       context.Context
	cancel    context.CancelCauseFunc
	canceled  atomic.Bool
}

// Lost returns a FATAL error if the session cannot go on.
func (s *Session) Lost() error { return s.lost }

// Close rolls back, and gives up every connection.
func (s *Session) Close() {
	s.unregister(s)
	s.SetWorking(false)
	s.ForgetSequences()
	s.rollback()
	for db := range s.held.All() {
		s.links[db].conn.Discard() // only a pinned one is left, and what pinned it must end now
		s.release(db)
	}
	s.cancel(errors.New("the session has ended"))
}
