// Package port holds a router's listening sockets, and hands them to the router that takes over from it.
//
// The sockets themselves change hands, with the connections queued on them, so no client is refused or reset.
// A port is never shared: one router accepts on it at a time, and a second one gets it only by asking.
// The two talk over a Unix socket that is named after the address, and only if they run as one user.
package port

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rs/zerolog"
)

// Config says what to listen on.
type Config struct {
	Clients *net.TCPAddr
	Metrics *net.TCPAddr // nil for none
	// Home identifies the home that is served. A port passes only between routers of one home.
	Home string
	// TakeOver asks a router that has the port for it.
	TakeOver bool
	Log      zerolog.Logger
}

// A Port is the listener for clients. Accept gives net.ErrClosed once another router has taken over.
type Port struct {
	*net.TCPListener
	// Metrics is nil unless the configuration has an address for it.
	Metrics *net.TCPListener

	config      Config
	offers      *net.UnixListener // nil if the port cannot be taken over
	predecessor *predecessor      // nil unless it was taken over
	given       atomic.Bool
	closing     sync.Once
}

// Listen opens the sockets, or takes them over. If it fails, a router that has them goes on undisturbed.
func Listen(ctx context.Context, config Config) (*Port, error) {
	p := &Port{config: config}
	if err := p.open(ctx); err != nil {
		p.closeAll()
		return nil, err
	}
	return p, nil
}

func (p *Port) open(ctx context.Context) (err error) {
	p.TCPListener, err = net.ListenTCP("tcp", p.config.Clients)
	switch taken := errors.Is(err, syscall.EADDRINUSE); {
	case taken && p.config.TakeOver:
		return p.takeOver(ctx)
	case taken:
		return fmt.Errorf("%w; choose another address with --listen, or replace the router there with --take-over", err)
	case err != nil:
		return err
	}
	if p.offers, err = listenForSuccessor(p.Addr()); err != nil {
		p.config.Log.Warn().Err(err).Msg("no other router will be able to take over this port")
	}
	return p.openMetrics()
}

func (p *Port) openMetrics() (err error) {
	if p.config.Metrics != nil && p.Metrics == nil {
		if p.Metrics, err = net.ListenTCP("tcp", p.config.Metrics); err != nil {
			return fmt.Errorf("%w; choose another address with --metrics", err)
		}
	}
	return nil
}

// Close stops listening for clients. Metrics is left open.
func (p *Port) Close() error {
	p.closing.Do(func() {
		if p.offers != nil { // first, so that whoever gets the port can have this name too
			p.offers.Close()
		}
		if p.TCPListener != nil {
			p.TCPListener.Close()
		}
	})
	return nil
}

func (p *Port) closeAll() {
	if p.Metrics != nil {
		p.Metrics.Close()
	}
	p.Close()
}

// PassOn gives a cancel request to the router that had the port before, if that is still draining, and waits until it is done.
func (p *Port) PassOn(request *pgproto3.CancelRequest) {
	if p.predecessor != nil {
		p.predecessor.cancel(request)
	}
}

// AwaitPredecessor keeps the middle router of three alive while the first still drains, since cancel requests reach
// the first only through it. It returns at once unless the port was both taken over and given away.
func (p *Port) AwaitPredecessor(ctx context.Context) {
	if p.given.Load() && p.predecessor != nil {
		select {
		case <-p.predecessor.gone:
		case <-ctx.Done():
		}
	}
}

// canonical gives one spelling to the addresses that name one socket, and none to a missing one.
func canonical(address net.Addr) string {
	switch tcp, _ := address.(*net.TCPAddr); {
	case tcp == nil:
		return ""
	case tcp.IP == nil || tcp.IP.IsUnspecified():
		return fmt.Sprintf(":%d", tcp.Port)
	}
	return address.String()
}
