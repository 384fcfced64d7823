package server

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// DefaultDrainTimeout is how long open transactions get to end. It fits in the 30 s that Kubernetes allows.
	DefaultDrainTimeout = 25 * time.Second
	// newClientGrace is how long after its login a client is left alone, when another router has taken over.
	// One that connects for a few statements then never notices.
	newClientGrace = 5 * time.Second
	drainInterval  = 20 * time.Millisecond
)

var errShutdown = sqlerr.New(pgerrcode.AdminShutdown, "terminating connection because the router is shutting down", "Connect again.")

// Drain makes Serve refuse logins and close each client once it is outside a transaction. Serve returns when none is left,
// or Config.DrainTimeout has passed. Cancel requests are served to the end. A second call does nothing.
func (s *Server) Drain() { s.startDrain(shuttingDown) }

// A drainReason says why the server drains.
type drainReason uint8

const (
	shuttingDown drainReason = iota
	takenOver                // another router now has the port
)

// startDrain refuses new logins only on shutdown. After a takeover, those under way may finish.
func (s *Server) startDrain(reason drainReason) {
	s.draining.Do(func() {
		if reason == shuttingDown {
			s.gate.Shut()
		}
		s.drains <- reason
	})
}

// drain waits for startDrain, and returns once the clients have gone or their time is up. It also returns when ctx ends.
func (s *Server) drain(ctx context.Context) {
	var replaced bool
	select {
	case reason := <-s.drains:
		replaced = reason == takenOver
	case <-ctx.Done():
		return
	}
	timeout := cmp.Or(s.config.DrainTimeout, DefaultDrainTimeout)
	s.config.Log.Info().Int("clients", len(s.clients.all())).Stringer("timeout", timeout).Msg("draining")
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for ticks := time.Tick(drainInterval); ; {
		clients := s.clients.all()
		for _, entry := range clients {
			if !replaced || time.Since(entry.client.connected) > newClientGrace {
				entry.dismiss()
			}
		}
		if len(clients) == 0 && (!replaced || s.sockets.Load() == 0) {
			return
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			s.config.Log.Warn().Int("clients", len(clients)).Msg("closing the clients that are left, and rolling back their transactions")
			return
		}
	}
}

// dismiss marks a client to be closed once it is outside a transaction, and interrupts its read if it is outside one now.
// It sets dismissed and then reads the state. activate does the reverse, so at least one of them sees the other's write.
func (r *registryEntry) dismiss() {
	if c := r.client; !c.dismissed.Swap(true) && c.state.load() == idle {
		_ = r.client.socket.SetReadDeadline(time.Now()) // it may be closed already
	}
}

// leaving reports whether the client is to be closed now.
func (c *client) leaving() bool { return c.state.load() == idle && c.dismissed.Load() }

// activate makes the client active for a message, and reports false if it is leaving instead.
func (c *client) activate(message byte) bool {
	was := c.state.load()
	switch {
	case was == active:
	case message == wire.Flush, message == wire.CopyData, message == wire.CopyDone, message == wire.CopyFail:
		// No ReadyForQuery need follow these, so nothing would make the client idle again.
	default:
		c.state.store(active)
		if was == idle && c.dismissed.Load() {
			c.state.store(idle)
			return false
		}
	}
	return true
}
