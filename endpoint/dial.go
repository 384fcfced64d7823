package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
)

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
		causes = append(causes, fmt.Errorf("%s: %w", h, cmp.Or(h.err, errSilent)))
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

// dial connects only to the primary.
func (e *Endpoint) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if _, err := e.primary(ctx); err != nil {
		return nil, err
	}
	e.mu.Lock()
	sockets := e.sockets
	isPrimary := slices.Contains(e.addresses, address) || network == "unix" && address == e.current.String()
	e.mu.Unlock()
	if !isPrimary {
		return nil, errNotPrimary
	}
	return sockets.Dial(ctx, e.base.DialFunc, network, address)
}
