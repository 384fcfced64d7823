package pool

import (
	"context"
	"time"

	"github.com/pgshunt/pgshunt/login"
)

// CloseWhenDone cancels the request and closes the connection if ctx ends before stop is called, so that even a server
// that no longer answers holds nobody up.
func (c *Conn) CloseWhenDone(ctx context.Context) (stop func()) {
	const patience = time.Second
	severed := make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		defer close(severed)
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = login.Cancel(ctx, c.raw) // the server also stops once it notices the closed socket
		c.raw.Conn.Close()
	})
	return func() {
		if !keep() {
			<-severed
			c.Discard()
		}
	}
}

// Retire closes a connection that is in good order, and gives up its place in the group.
func (c *Conn) Retire() {
	c.close()
	c.Detach()
}

// Forget drops a group that nobody is using and that has no connection, and reports whether it was one.
func (p *Pool) Forget(key Key) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.groups[key].Value()
	if g == nil {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	unused := len(g.idle) == 0 && len(g.slots) == 0
	if unused {
		delete(p.groups, key)
	}
	return unused
}
