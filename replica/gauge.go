package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
)

// A gauge takes measurements of a server on demand, one at a time. It is safe for concurrent use.
type gauge[T any] struct {
	asked chan struct{}

	mu   sync.Mutex
	next *reading[T] // asked for and not yet begun
	over bool
}

type reading[T any] struct {
	done  chan struct{}
	value T
	err   error
}

var errGone = errors.New("the connection to it has ended")

// startGauge returns a gauge that lasts until ctx ends or it is spent, and then hangs up.
func startGauge[T any](ctx context.Context, config *pgconn.Config, measure func(context.Context) (T, error), hangUp func(), spent func() bool) *gauge[T] {
	g := &gauge[T]{asked: make(chan struct{}, 1)}
	go func() {
		defer hangUp()
		defer g.end()
		for !spent() {
			select {
			case <-g.asked:
				g.take(ctx, endpoint.Patience(config), measure)
			case <-ctx.Done():
				return
			}
		}
	}()
	return g
}

func (g *gauge[T]) take(ctx context.Context, patience time.Duration, measure func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	g.mu.Lock()
	r := g.next
	g.next = nil
	g.mu.Unlock()
	r.value, r.err = measure(ctx)
	close(r.done)
}

func (g *gauge[T]) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over = true; g.next != nil {
		g.next.err = errGone
		close(g.next.done)
	}
}

func (g *gauge[T]) ended() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.over
}

// read returns a measurement that began after the call. Concurrent callers share it.
func (g *gauge[T]) read(ctx context.Context) (none T, err error) {
	g.mu.Lock()
	if g.over {
		g.mu.Unlock()
		return none, errGone
	}
	if g.next == nil {
		g.next = &reading[T]{done: make(chan struct{})}
		g.asked <- struct{}{}
	}
	r := g.next
	g.mu.Unlock()
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
