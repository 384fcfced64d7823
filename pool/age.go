package pool

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"time"
)

// Run closes idle connections until ctx ends: those that have reached their idle time or their lifetime,
// and those that their server has ended.
func (p *Pool) Run(ctx context.Context) {
	ticker := time.NewTicker(max(min(p.limits.Idle, p.limits.Lifetime)/10, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			p.closeIdle(func(c *Conn) bool { return now.Sub(c.idleSince) >= p.limits.Idle || now.After(c.expires) || !c.quiet() })
		case <-ctx.Done():
			return
		}
	}
}

func (p *Pool) closeIdle(due func(*Conn) bool) {
	var old []*Conn
	p.mu.Lock()
	for _, g := range p.allGroups {
		g.mu.Lock()
		g.idle = slices.DeleteFunc(g.idle, func(c *Conn) bool {
			if !due(c) {
				return false
			}
			old = append(old, c)
			return true
		})
		maps.DeleteFunc(g.batchers, func(_ batcherKey, b *Batcher) bool { return b.unused() })
		g.mu.Unlock()
	}
	p.mu.Unlock()
	for _, c := range old {
		c.close()
	}
}

// expiry returns when a new connection's life ends. Those that are opened together do not all end together.
func (p *Pool) expiry() time.Time {
	return time.Now().Add(p.limits.Lifetime - rand.N(p.limits.Lifetime/20+1))
}

// trustedIdle is how long an idle connection is assumed to be alive. Under load that saves a system call for each use.
const trustedIdle = time.Millisecond

// seemsAlive reports whether a connection that was idle can be used.
func (c *Conn) seemsAlive() bool { return time.Since(c.idleSince) <= trustedIdle || c.quiet() }

// quietCheck returns a function that reports whether nothing has arrived on an idle connection, and allocates nothing.
// If something has, it is the server's last error or its hang-up.
func quietCheck(conn net.Conn) func() bool {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	var peeked error
	buffer := make([]byte, 1)
	peek := func(fd uintptr) {
		_, _, peeked = syscall.Recvfrom(int(fd), buffer, syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	}
	return func() bool { return err == nil && raw.Control(peek) == nil && errors.Is(peeked, syscall.EAGAIN) }
}
