package port

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

func (p *Port) takeOver(ctx context.Context) error {
	conn, err := dialPredecessor(p.config.Clients)
	if err != nil {
		return fmt.Errorf("%s is in use, and no router offers it under that address: %w", p.config.Clients, err)
	}
	p.config.Log.Info().Stringer("address", p.config.Clients).Msg("asking for the port")
	l := link{conn}
	_ = l.SetDeadline(time.Now().Add(answerTimeout)) // it cannot be closed yet
	stop := context.AfterFunc(ctx, func() { l.Close() })
	err = p.receiveSockets(l)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err == nil {
		err = l.send(message{})
	}
	if err != nil {
		l.Close()
		return fmt.Errorf("cannot take over %s: %w", p.config.Clients, err)
	}
	// The port is this router's now, answer or not. Waiting keeps its clients' cancel requests from going to the other.
	_, _ = l.receive()
	p.predecessor = newPredecessor(l)
	p.config.Log.Info().Stringer("address", p.Addr()).Msg("took over the port")
	return nil
}

// receiveSockets gets the sockets from a router that goes on using them.
func (p *Port) receiveSockets(l link) error {
	if _, err := l.checkPeer(); err != nil {
		return err
	}
	if err := l.send(message{Home: p.config.Home, Metrics: canonical(p.config.Metrics)}); err != nil {
		return err
	}
	answer, listeners, err := l.receiveListeners()
	for _, listener := range listeners {
		switch listener := listener.(type) {
		case *net.UnixListener:
			p.offers = listener
		case *net.TCPListener:
			if p.TCPListener == nil {
				p.TCPListener = listener
			} else {
				p.Metrics = listener
			}
		}
	}
	switch {
	case err != nil:
		return err
	case answer.Refusal != "":
		return errors.New(answer.Refusal)
	case p.TCPListener == nil:
		return errors.New("the router there sent no socket")
	}
	return p.openMetrics()
}

// A predecessor is the router that had the port before. Its clients' cancel requests still come to the port.
type predecessor struct {
	link
	answers chan struct{}
	gone    chan struct{}
	mu      sync.Mutex // is held from a request until its answer
}

// newPredecessor starts a goroutine that ends with the other router.
func newPredecessor(l link) *predecessor {
	_ = l.SetDeadline(time.Time{}) // if it is closed, the read fails
	p := &predecessor{link: l, answers: make(chan struct{}, 1), gone: make(chan struct{})}
	go func() {
		defer close(p.gone)
		defer l.Close()
		for _, err := l.receive(); err == nil; _, err = l.receive() {
			select {
			case p.answers <- struct{}{}:
			default:
			}
		}
	}()
	return p
}

func (p *predecessor) cancel(request *pgproto3.CancelRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.SetWriteDeadline(time.Now().Add(answerTimeout)) != nil || p.send(message{Cancel: request}) != nil {
		return
	}
	select {
	case <-p.answers:
	case <-p.gone:
	case <-time.After(answerTimeout):
		p.Close() // it hangs, and later requests need not wait for it
	}
}
