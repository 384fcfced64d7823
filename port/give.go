package port

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Offer waits for a router that asks for the port. It gives it the sockets, closes them here, and then
// passes on the cancel requests that arrive there, until ctx ends.
func (p *Port) Offer(ctx context.Context, cancel func(*pgproto3.CancelRequest)) {
	for p.offers != nil && ctx.Err() == nil {
		conn, err := p.offers.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, most likely
			time.Sleep(100 * time.Millisecond)
		default:
			p.give(ctx, link{conn}, cancel)
		}
	}
}

func (p *Port) give(ctx context.Context, l link, cancel func(*pgproto3.CancelRequest)) {
	defer l.Close()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	pid, err := p.sendSockets(l)
	if err != nil {
		p.config.Log.Warn().Err(err).Int("pid", pid).Msg("a process asked for the port and did not take it over")
		return
	}
	p.config.Log.Info().Int("pid", pid).Msg("another router has taken over the port")
	p.given.Store(true)
	p.closeAll()
	for l.send(message{}) == nil {
		m, err := l.receive()
		if err != nil {
			return
		}
		if m.Cancel != nil {
			cancel(m.Cancel)
		}
	}
}

// sendSockets sends the sockets, and returns nil once the other router has said that it will serve them.
// It has no deadline, because after a timeout each router could think the port its own.
func (p *Port) sendSockets(l link) (pid int, err error) {
	pid, err = l.checkPeer()
	if err != nil {
		return pid, err
	}
	request, err := l.receive()
	if err != nil {
		return pid, err
	}
	if request.Home != p.config.Home {
		refusal := fmt.Sprintf("the router there serves another home, whose shunt.router_id() is %s", p.config.Home)
		return pid, errors.Join(errors.New("it serves another home"), l.send(message{Refusal: refusal}))
	}
	sockets := []syscall.Conn{p.offers, p.TCPListener}
	if p.Metrics != nil && request.Metrics == canonical(p.Metrics.Addr()) {
		sockets = append(sockets, p.Metrics)
	}
	if err = l.send(message{}, sockets...); err == nil {
		_, err = l.receive()
	}
	return pid, err
}
