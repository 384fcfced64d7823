package replica

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
)

var errStopped = errors.New("the connection to it has ended")

// A coalescer runs one query for all the callers that are waiting for it. It is safe for concurrent use.
//
// A caller never gets the result of a query that began before its call, since that may have missed a commit.
type coalescer[T any] struct {
	requested chan struct{} // holds a value while next is waiting to begin

	mu      sync.Mutex
	next    *result[T] // requested and not yet begun
	stopped bool
}

type result[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func newCoalescer[T any]() *coalescer[T] { return &coalescer[T]{requested: make(chan struct{}, 1)} }

// get returns the result of a query that began after the call.
func (c *coalescer[T]) get(ctx context.Context) (none T, err error) {
	c.mu.Lock()
	if c.stopped {
		c.mu.Unlock()
		return none, errStopped
	}
	if c.next == nil {
		c.next = &result[T]{done: make(chan struct{})}
		c.requested <- struct{}{}
	}
	r := c.next
	c.mu.Unlock()
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// serve runs the query whenever a caller is waiting, until ctx ends. Then it fails all callers.
func (c *coalescer[T]) serve(ctx context.Context, timeout time.Duration, query func(context.Context) (T, error)) {
	defer c.stop()
	for {
		select {
		case <-c.requested:
			c.runOnce(ctx, timeout, query)
		case <-ctx.Done():
			return
		}
	}
}

func (c *coalescer[T]) runOnce(ctx context.Context, timeout time.Duration, query func(context.Context) (T, error)) {
	runtime.Gosched() // under load, this lets the clients whose statements have arrived share the query
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c.mu.Lock()
	r := c.next
	c.next = nil
	c.mu.Unlock()
	r.value, r.err = query(ctx)
	close(r.done)
}

func (c *coalescer[T]) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.next != nil {
		c.next.err = errStopped
		close(c.next.done)
	}
}

func (c *coalescer[T]) isStopped() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stopped
}
