package server

import (
	"crypto/tls"
	"sync/atomic"
	"time"

	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/stats"
)

// clientInfo is the part of a client that other goroutines read, for the views, the metrics and draining.
type clientInfo struct {
	connected   time.Time
	encrypted   bool
	dismissed   atomic.Bool
	state       sharedState
	application atomic.Pointer[string]
	meter       stats.Meter
}

func (s *Server) initClientInfo(c *client, arrival *login.Arrival) {
	c.connected = time.Now()
	_, c.encrypted = arrival.Conn.(*tls.Conn)
	c.meter.Init(s.recorder, arrival.Identity.Role)
}

// metered runs a statement, or one Execute of a portal, and adds its cost to run.
func (c *client) metered(run *stats.Run, statement func() error) error {
	c.meter.Start(*run)
	err := statement()
	*run = c.meter.Stop(err, &c.log)
	return err
}

// A state is what a client is doing. It is active from a message until the next ReadyForQuery.
type state uint32

const (
	active state = iota
	idle
	idleInTransaction
	idleInFailure
	stateCount
)

// String gives pg_stat_activity's words.
func (s state) String() string {
	return [stateCount]string{"active", "idle", "idle in transaction", "idle in transaction (aborted)"}[s]
}

// stateAfterReady returns the state that follows a ReadyForQuery with this status.
func stateAfterReady(status byte) state {
	switch status {
	case 'I':
		return idle
	case 'T':
		return idleInTransaction
	}
	return idleInFailure
}

type sharedState struct{ value atomic.Uint32 }

func (s *sharedState) load() state      { return state(s.value.Load()) }
func (s *sharedState) store(next state) { s.value.Store(uint32(next)) }
