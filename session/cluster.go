package session

import (
	"context"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/deadlock"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/replica"
)

// A Cluster is what the sessions of one router share. It is safe for concurrent use.
type Cluster struct {
	Home     *pgconn.Config
	Watcher  *watch.Watcher
	Pool     *pool.Pool
	Commits  *commit.Coordinator
	Replicas *replica.Fleet

	serial, homeWrites atomic.Uint64
	// sequencesAsked is true once any client has called currval or lastval for a value from an earlier transaction.
	sequencesAsked atomic.Bool
	// lastValAsked is true once one has called lastval at all.
	lastValAsked atomic.Bool
	notifiers    notifiers

	// These cache the databases' answers.
	setOutcomes   memo[setKey, string]
	initialStates memo[[sha256.Size]byte, initialState]
	providedRoles memo[targetRole, struct{}]

	sessionsMu sync.Mutex
	sessions   map[*Session]struct{}
}

// nextSerial returns a number that it has not returned before, and is not zero.
func (c *Cluster) nextSerial() uint64 { return c.serial.Add(1) }

// Open starts a session with the settings of home, a fresh connection that the client's own start-up made. It must be closed.
func (c *Cluster) Open(ctx context.Context, who Login, home *pgconn.PgConn, params map[string]string, client Client) (*Session, error) {
	s := &Session{Cluster: c, id: c.nextSerial(), login: who, client: client, Layout: c.Watcher.Snapshot()}
	if err := s.readInitialSettings(ctx, home, params); err != nil {
		return nil, err
	}
	s.notice = s.forwardNotice
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	c.register(s)
	return s, nil
}

func (c *Cluster) register(s *Session) {
	c.sessionsMu.Lock()
	defer c.sessionsMu.Unlock()
	if c.sessions == nil {
		c.sessions = map[*Session]struct{}{}
	}
	c.sessions[s] = struct{}{}
}

func (c *Cluster) unregister(s *Session) {
	c.sessionsMu.Lock()
	defer c.sessionsMu.Unlock()
	delete(c.sessions, s)
}

// Stalled returns the transactions on several databases whose client has been waiting for a time.
func (c *Cluster) Stalled(atLeast time.Duration) []deadlock.Transaction {
	var stalled []deadlock.Transaction
	before := time.Now().Add(-atLeast)
	c.sessionsMu.Lock()
	defer c.sessionsMu.Unlock()
	for s := range c.sessions {
		if tx, ok := s.stalledSince(before); ok {
			stalled = append(stalled, tx)
		}
	}
	return stalled
}
