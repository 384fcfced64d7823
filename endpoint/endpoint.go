// Package endpoint keeps a database's connections on its primary server, and ends them when that hangs or is replaced.
//
// It works through the hooks of a pgconn.Config, so it covers every connection that is made with that or a copy,
// and costs those nothing once they are open. Silence is judged by asking the server on another connection,
// so a statement may take as long as it likes.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

const (
	// probeInterval is how often each of several hosts is asked what it is.
	probeInterval = 250 * time.Millisecond
	// probeDelay is how long after its last answer a lone host is probed.
	probeDelay = time.Second
	// electionWait is how long the first choice among hosts waits for slow ones, once a primary has answered.
	electionWait = time.Second
)

// An Endpoint follows the primary among a connection string's hosts. It is safe for concurrent use.
type Endpoint struct {
	base     *pgconn.Config
	hosts    []*host
	timeout  time.Duration
	log      zerolog.Logger
	attached time.Time
	// decided is closed, by decide, once the first choice has been made or cannot be.
	decided chan struct{}
	decide  func()

	mu      sync.Mutex
	current *host
	// newest is the latest history that any host has been the primary of.
	newest History
	// lastAnswer is when current last answered.
	lastAnswer time.Time
	// outage, if set, is why no connection is even tried.
	outage error
	// addresses holds those that current's name has led to, and sockets the connections to them.
	addresses []string
	sockets   *Sockets
}

// Attach makes config lead only to the primary among its hosts. The caller must Run the result.
func Attach(config *pgconn.Config, log zerolog.Logger) *Endpoint {
	e := &Endpoint{
		base: config.Copy(), hosts: hostsOf(config), timeout: Timeout(config), log: log,
		attached: time.Now(), decided: make(chan struct{}), lastAnswer: time.Now(), sockets: NewSockets(),
	}
	e.decide = sync.OnceFunc(func() { close(e.decided) })
	if len(e.hosts) == 1 {
		e.current = e.hosts[0]
		e.decide()
	}
	config.LookupFunc, config.DialFunc, config.ValidateConnect = e.lookUp, e.dial, refuseStandby
	return e
}

// Answered says that the server has just answered, which spares it a probe.
func (e *Endpoint) Answered() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastAnswer = time.Now()
}

// Run watches the hosts until ctx ends.
func (e *Endpoint) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, h := range e.hosts {
		all.Go(func() { e.watch(ctx, h) })
	}
	all.Wait()
	e.decide() // so that no connection waits for a choice that will not come
}

// Resolve makes config lead to the host that is the primary now, for a command that soon ends.
func Resolve(ctx context.Context, config *pgconn.Config) {
	if !SeveralHosts(config) {
		return
	}
	e := Attach(config, zerolog.Nop())
	var all sync.WaitGroup
	for _, h := range e.hosts {
		all.Go(func() {
			defer h.disconnect()
			history, err := h.probe(ctx, e.timeout)
			e.report(h, history, err)
		})
	}
	all.Wait()
}

func (e *Endpoint) watch(ctx context.Context, h *host) {
	defer h.disconnect()
	for ctx.Err() == nil {
		if e.needsProbe() {
			history, err := h.probe(ctx, e.timeout)
			if ctx.Err() == nil {
				e.report(h, history, err)
			}
		} else {
			h.disconnect()
		}
		select {
		case <-time.After(probeInterval):
		case <-ctx.Done():
		}
	}
}

func (e *Endpoint) needsProbe() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.hosts) > 1 || e.outage != nil || time.Since(e.lastAnswer) > probeDelay
}

// report takes the result of a probe.
func (e *Endpoint) report(h *host, history History, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	h.probed, h.history, h.err = true, history, err
	if h == e.current {
		e.checkSilence(err)
	}
	if len(e.hosts) > 1 && e.canElect() {
		e.elect()
		e.decide()
	}
}

// checkSilence closes the connections to the current host if it has not answered for too long. The caller holds the mutex.
func (e *Endpoint) checkSilence(probeErr error) {
	_, refused := errors.AsType[*pgconn.PgError](probeErr)
	switch {
	case probeErr == nil, refused, errors.Is(probeErr, pgconn.ErrStandbyConnection):
		e.lastAnswer, e.outage = time.Now(), nil
	case time.Since(e.lastAnswer) < e.timeout:
	case errors.Is(probeErr, errSilent):
		e.closeAll(fmt.Errorf("it has not answered for %s", e.timeout))
	default: // no outage is declared, since a dial fails quickly by itself, and succeeds as soon as it can
		e.closeAll(nil)
		e.lastAnswer = time.Now()
	}
}

// canElect holds the first choice back while a host that has yet to answer may be a newer primary. The caller holds the mutex.
func (e *Endpoint) canElect() bool {
	allProbed := !slices.ContainsFunc(e.hosts, func(h *host) bool { return !h.probed })
	return allProbed || time.Since(e.attached) > electionWait && slices.ContainsFunc(e.hosts, (*host).isPrimary)
}

// elect moves to the primary of the newest history. A promotion begins a higher timeline, so a primary
// with a lower one has been replaced, whether it knows that or not. The caller holds the mutex.
func (e *Endpoint) elect() {
	if h := e.current; h != nil && h.isPrimary() && h.history.System != e.newest.System {
		e.newest = h.history // it has been upgraded or made anew
	}
	servesNewest := func(h *host) bool { return h.isPrimary() && h.history == e.newest }
	chosen := e.current
	for _, h := range e.hosts {
		if h.isPrimary() && (chosen == nil || h.history.succeeds(e.newest) || servesNewest(h) && !servesNewest(chosen)) {
			chosen, e.newest = h, h.history
		}
	}
	switch {
	case chosen != e.current:
		if e.current != nil {
			e.log.Warn().Stringer("from", e.current).Stringer("to", chosen).Uint32("timeline", e.newest.Timeline).
				Msg("following a new primary")
			e.closeAll(nil)
		}
		e.current, e.lastAnswer = chosen, time.Now()
	case chosen != nil && chosen.isPrimary() && !servesNewest(chosen):
		e.closeAll(fmt.Errorf("its only primary, %s, is on timeline %d, which timeline %d has replaced",
			chosen, chosen.history.Timeline, e.newest.Timeline))
	}
}

// closeAll ends every connection. With an outage, new ones fail at once. The caller holds the mutex.
func (e *Endpoint) closeAll(outage error) {
	if closed := e.sockets.Close(); closed > 0 {
		e.log.Warn().Err(outage).Int("connections", closed).Msg("closed the connections to a server that no longer serves")
	}
	e.outage, e.addresses, e.sockets = outage, nil, NewSockets()
}
