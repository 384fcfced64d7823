// Package endpoint keeps a database's connections on its primary server, and ends them when that hangs or is replaced.
//
// It works through the hooks of a pgconn.Config, so it covers every connection that is made with that or a copy,
// and costs those nothing once they are open. Silence is judged by asking the server on another connection,
// so a statement may take as long as it likes.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

const (
	defaultPatience = 5 * time.Second
	// probeInterval is how often each of several hosts is asked what it is.
	probeInterval = 250 * time.Millisecond
	// vouchLasts is how long after Vouch a lone host is left in peace.
	vouchLasts = time.Second
	// electionPatience is how long the first choice among hosts waits for those that are slow.
	electionPatience = time.Second
)

// An Endpoint follows the primary among a connection string's hosts. It is safe for concurrent use.
type Endpoint struct {
	base     *pgconn.Config
	hosts    []*host
	patience time.Duration
	log      zerolog.Logger
	// decided is closed once the first choice has been made, or cannot be.
	decided chan struct{}

	mu      sync.Mutex
	current *host
	// newest is the latest history that any host has been the primary of.
	newest History
	// heard is when current last showed a sign of life.
	heard time.Time
	// outage, if set, is why no connection is even tried.
	outage error
	// addresses holds those that current's name has led to, and sockets the connections to them.
	addresses []string
	sockets   *Sockets
}

// Attach makes config lead only to the primary among its hosts. The caller must Run the result.
func Attach(config *pgconn.Config, log zerolog.Logger) *Endpoint {
	e := &Endpoint{
		base: config.Copy(), hosts: hostsOf(config), patience: Patience(config), log: log,
		decided: make(chan struct{}), heard: time.Now(), sockets: NewSockets(),
	}
	if len(e.hosts) == 1 {
		e.current = e.hosts[0]
		close(e.decided)
	}
	config.LookupFunc, config.DialFunc, config.ValidateConnect = e.lookUp, e.dial, refuseStandby
	return e
}

// Patience returns how long a server may be silent: its connect_timeout, or a default.
func Patience(config *pgconn.Config) time.Duration {
	return cmp.Or(config.ConnectTimeout, defaultPatience)
}

func refuseStandby(_ context.Context, conn *pgconn.PgConn) error {
	if conn.ParameterStatus("in_hot_standby") == "on" {
		return pgconn.ErrStandbyConnection
	}
	return nil
}

// SeveralHosts reports whether a config names more than one server.
func SeveralHosts(config *pgconn.Config) bool { return len(hostsOf(config)) > 1 }

// AvoidStandbys makes a config that is not attached pass over standbys, unless it has no other host or a rule of its own.
func AvoidStandbys(config *pgconn.Config) {
	if config.ValidateConnect == nil && SeveralHosts(config) {
		config.ValidateConnect = refuseStandby
	}
}

// Vouch says that the server has just answered, which spares it a probe.
func (e *Endpoint) Vouch() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.heard = time.Now()
}

// Run watches the hosts until ctx ends.
func (e *Endpoint) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, h := range e.hosts {
		all.Go(func() { e.watch(ctx, h) })
	}
	select {
	case <-time.After(electionPatience):
	case <-ctx.Done():
	}
	e.mu.Lock()
	e.elect(true)
	e.mu.Unlock()
	all.Wait()
}

func (e *Endpoint) watch(ctx context.Context, h *host) {
	defer h.hangUp()
	for ctx.Err() == nil {
		if e.needsProbe() {
			history, err := h.probe(ctx, e.patience)
			if ctx.Err() == nil {
				e.report(h, history, err)
			}
		} else {
			h.hangUp()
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
	return len(e.hosts) > 1 || e.outage != nil || time.Since(e.heard) > vouchLasts
}

func (e *Endpoint) report(h *host, history History, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	h.tried, h.history, h.err = true, history, err
	_, refused := errors.AsType[*pgconn.PgError](err)
	switch silence := time.Since(e.heard); {
	case h != e.current:
	case err == nil, refused, errors.Is(err, pgconn.ErrStandbyConnection):
		e.heard, e.outage = time.Now(), nil
	case silence < e.patience:
	case errors.Is(err, errSilent):
		e.cut(fmt.Errorf("it has not answered for %s", e.patience))
	default: // a dial fails quickly by itself, and succeeds as soon as it can
		e.cut(nil)
		e.heard = time.Now()
	}
	if len(e.hosts) > 1 {
		e.elect(false)
	}
}

// elect moves to the primary of the newest history. A promotion begins a higher timeline, so a primary
// with a lower one has been replaced, whether it knows that or not. The caller holds the mutex.
func (e *Endpoint) elect(overdue bool) {
	allTried := !slices.ContainsFunc(e.hosts, func(h *host) bool { return !h.tried })
	if !e.isDecided() && !allTried && !overdue {
		return
	}
	if !e.isDecided() {
		defer close(e.decided)
	}
	if h := e.current; h != nil && h.err == nil && h.history.System != e.newest.System {
		e.newest = h.history // it has been upgraded or made anew
	}
	chosen := e.current
	for _, h := range e.hosts {
		switch {
		case !h.tried || h.err != nil:
		case chosen == nil, h.history.Succeeds(e.newest), h.history == e.newest && (chosen.err != nil || chosen.history != e.newest):
			chosen, e.newest = h, h.history
		}
	}
	switch {
	case chosen != e.current:
		if e.current != nil {
			e.log.Warn().Stringer("from", e.current).Stringer("to", chosen).Uint32("timeline", e.newest.Timeline).Msg("following a new primary")
			e.cut(nil)
		}
		e.current, e.heard = chosen, time.Now()
	case chosen != nil && chosen.err == nil && chosen.history != e.newest:
		e.cut(fmt.Errorf("its only primary, %s, is on timeline %d, which timeline %d has replaced", chosen, chosen.history.Timeline, e.newest.Timeline))
	}
}

func (e *Endpoint) isDecided() bool {
	select {
	case <-e.decided:
		return true
	default:
		return false
	}
}

// cut ends every connection. With an outage, new ones fail at once. The caller holds the mutex.
func (e *Endpoint) cut(outage error) {
	if closed := e.sockets.Close(); closed > 0 {
		e.log.Warn().Err(outage).Int("connections", closed).Msg("closed the connections to a server that no longer serves")
	}
	e.outage, e.addresses, e.sockets = outage, nil, NewSockets()
}

// primary returns the host to connect to.
func (e *Endpoint) primary(ctx context.Context) (*host, error) {
	select {
	case <-e.decided:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current != nil {
		return e.current, e.outage
	}
	var causes []error
	for _, h := range e.hosts {
		causes = append(causes, cmp.Or(h.err, errSilent))
	}
	return nil, errors.Join(causes...)
}

// lookUp gives the primary's addresses, with its port, and none for any other name.
func (e *Endpoint) lookUp(ctx context.Context, name string) ([]string, error) {
	h, err := e.primary(ctx)
	if err != nil || h.config.Host != name {
		return nil, err
	}
	found, err := e.base.LookupFunc(ctx, name)
	e.mu.Lock()
	defer e.mu.Unlock()
	addresses := make([]string, len(found))
	for i, ip := range found {
		addresses[i] = net.JoinHostPort(ip, strconv.Itoa(int(h.config.Port)))
		if h == e.current && !slices.Contains(e.addresses, addresses[i]) {
			e.addresses = append(e.addresses, addresses[i])
		}
	}
	return addresses, err
}

var errNotPrimary = errors.New("that host is not the primary")

func (e *Endpoint) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if _, err := e.primary(ctx); err != nil {
		return nil, err
	}
	e.mu.Lock()
	sockets, leads := e.sockets, slices.Contains(e.addresses, address) || network == "unix" && address == e.current.String()
	e.mu.Unlock()
	if !leads {
		return nil, errNotPrimary
	}
	return sockets.Dial(ctx, e.base.DialFunc, network, address)
}
