// Package session holds what one client has on the databases: its transaction, its connections and its settings.
//
// Connections are taken when a statement first needs them and go back when the transaction ends. Settings
// follow the session to each of them. What cannot follow, such as a temporary table, pins its connection.
// A Session belongs to one goroutine; only Cancel may be called from another.
package session

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/replica"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A Cluster is what the sessions of one router share.
type Cluster struct {
	Home     *pgconn.Config
	Watcher  *watch.Watcher
	Pool     *pool.Pool
	Commits  *commit.Coordinator
	Replicas *replica.Fleet

	serial, homeWrites atomic.Uint64
	// sequencesAsked is true once a client has called currval or lastval for what an earlier transaction drew.
	sequencesAsked atomic.Bool
	notifiers      notifiers
	setOutcomes    memo[setKey, string]
	initialStates  memo[[sha256.Size]byte, initialState]

	mu       sync.Mutex
	sessions map[*Session]struct{}
	// providedRoles holds the generation at which a target was last given a role.
	providedRoles map[targetRole]uint64
}

// nextSerial returns a number that it has not returned before, and is not zero.
func (c *Cluster) nextSerial() uint64 { return c.serial.Add(1) }

// A Login opens connections as one client. That of the router itself has only Dial.
type Login struct {
	Key  login.Key
	Role string
	Dial func(ctx context.Context, base *pgconn.Config) (*pgconn.HijackedConn, error)
	// NewVerifier is that of login.Identity.
	NewVerifier func(ctx context.Context, home *pgconn.Config) (string, error)
}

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
	id     uint64
	pid    uint32
	login  Login
	client Client
	notice func(wire.Frame) // hear, bound once

	// Layout is the snapshot by which the current statement runs.
	Layout    *mapping.Snapshot
	tx        transaction
	alignment alignment
	leader    leader
	// detour is nil unless the statement may read on replicas.
	detour *detour
	// characteristics holds what AND CHAIN repeats. It outlasts the rollback of a failed transaction.
	characteristics []journalEntry
	sessionSettings
	// lastDraw orders the last statement that may have drawn from a sequence, and saves counts how often their values were saved.
	lastDraw, saves uint64
	// lost is set once state that the client relies on is gone. The session must then end.
	lost error

	// mu keeps a connection from being released while a cancel is on its way to it.
	mu       sync.Mutex
	links    []link // by database
	held     mapping.Set
	standbys mapping.Set // those of held that are replicas
	working  bool
	noticed  time.Time // when Stalled first saw the current work
	ctx      context.Context
	cancel   context.CancelCauseFunc
	canceled atomic.Bool
}

// Open starts a session with the settings of home, a fresh connection that the client's own start-up made.
func (c *Cluster) Open(ctx context.Context, who Login, home *pgconn.PgConn, params map[string]string, client Client) (*Session, error) {
	s := &Session{Cluster: c, id: c.nextSerial(), login: who, client: client, Layout: c.Watcher.Snapshot()}
	s.notice = s.forwardNotice
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	c.register(s)
	return s, s.readInitialSettings(ctx, home, params)
}

var errCanceled = sqlerr.New(pgerrcode.QueryCanceled, "canceling statement due to user request", "")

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
	s.working, s.noticed = working, time.Time{}
	if s.canceled.Swap(false) {
		s.ctx, s.cancel = context.WithCancelCause(context.Background())
	}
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
