// Package pool shares the connections to home and the targets among sessions.
//
// A connection belongs to one goroutine from Acquire to Release. It goes back only if it is idle and outside a transaction.
// Connections open on demand, are looked at before they are used again, and end by idle time and by age.
package pool

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/login"
)

const (
	// DefaultSize is how many connections a role gets to one database.
	DefaultSize = 20
	// DefaultWait is how long a client waits for a free connection.
	DefaultWait = 2 * time.Minute
	// DefaultIdle is how long an unused connection stays open.
	DefaultIdle = 30 * time.Second
	// DefaultLifetime is how long a connection is used again.
	DefaultLifetime = 2 * time.Hour
)

// Limits bound each group of a pool. Zero values mean the defaults.
type Limits struct {
	Size                 int
	Wait, Idle, Lifetime time.Duration
}

// A Dialer opens a connection.
type Dialer func(context.Context) (*pgconn.HijackedConn, error)

// A Key says which connections can stand in for each other.
type Key struct {
	Database *pgconn.Config
	Login    login.Key
}

// A Pool holds a Group for each database and login. It is safe for concurrent use.
type Pool struct {
	limits Limits
	// waits counts the waits for a free connection, and waited adds up their nanoseconds.
	waits, waited atomic.Int64

	mu     sync.Mutex
	groups map[Key]weak.Pointer[Group] // each lasts for as long as a session or a connection has it
	open   map[*Conn]struct{}
}

// New returns a pool that has no connection yet.
func New(l Limits) *Pool {
	return &Pool{
		limits: Limits{
			Size: cmp.Or(l.Size, DefaultSize), Wait: cmp.Or(l.Wait, DefaultWait),
			Idle: cmp.Or(l.Idle, DefaultIdle), Lifetime: cmp.Or(l.Lifetime, DefaultLifetime),
		},
		groups: map[Key]weak.Pointer[Group]{},
		open:   map[*Conn]struct{}{},
	}
}

// Group returns the group for a key. If it is new, it takes the database's name and the way to connect.
func (p *Pool) Group(key Key, name string, dial Dialer) *Group {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.groups[key].Value()
	if g == nil {
		g = &Group{pool: p, name: name, dial: dial, slots: make(chan struct{}, p.limits.Size), batchers: map[batcherKey]*Batcher{}}
		p.groups[key] = weak.Make(g)
	}
	return g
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

// allGroups yields the groups that are left, and forgets the others. The caller holds the mutex.
func (p *Pool) allGroups(yield func(Key, *Group) bool) {
	for key, pointer := range p.groups {
		if g := pointer.Value(); g == nil {
			delete(p.groups, key)
		} else if !yield(key, g) {
			return
		}
	}
}

// Close closes every connection, in use or not.
func (p *Pool) Close() {
	p.closeIdle(func(*Conn) bool { return true })
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.open {
		c.CloseSocket()
	}
}
