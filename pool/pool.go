// Package pool keeps the connections to home and the targets, and speaks the client's side of the protocol on them.
//
// A connection belongs to one goroutine from Acquire to Release. It goes back only if it is idle and outside a transaction.
package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/sqlerr"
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
	// trustedIdle is how long a connection is taken to be alive without a look, so that a busy one is spared the system call.
	trustedIdle = time.Millisecond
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
	waits, waited atomic.Int64

	limits Limits

	mu     sync.Mutex
	groups map[Key]weak.Pointer[Group] // each lasts for as long as a session or a connection has it
	open   map[*Conn]struct{}
}

// New returns a pool that has no connection yet.
func New(l Limits) *Pool {
	l = Limits{cmp.Or(l.Size, DefaultSize), cmp.Or(l.Wait, DefaultWait), cmp.Or(l.Idle, DefaultIdle), cmp.Or(l.Lifetime, DefaultLifetime)}
	return &Pool{limits: l, groups: map[Key]weak.Pointer[Group]{}, open: map[*Conn]struct{}{}}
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
		c.raw.Conn.Close()
	}
}

// A Group holds the connections of one login to one database.
type Group struct {
	pool *Pool
	name string
	dial Dialer
	// slots holds a token for each connection in use. Its senders wait in turn, so the pool is fair.
	slots   chan struct{}
	waiting atomic.Int64

	mu       sync.Mutex
	idle     []*Conn // the most recently used is last
	batchers map[batcherKey]*Batcher
}

// Acquire returns a connection: preferred if that is idle. Given a time for overdraft, it then goes beyond
// the group's size rather than wait, which keeps those who hold some connections and need more from deadlocking.
func (g *Group) Acquire(ctx context.Context, preferred *Conn, overdraft time.Duration) (*Conn, error) {
	counted, err := g.takeSlot(ctx, overdraft)
	if err != nil {
		return nil, err
	}
	c := g.takeIdle(preferred)
	for c != nil && !c.fit() {
		c.close()
		c = g.takeIdle(nil)
	}
	if c == nil {
		if c, err = g.open(ctx); err != nil {
			if counted {
				<-g.slots
			}
			return nil, err
		}
	}
	c.counted = counted
	return c, nil
}

func (g *Group) takeSlot(ctx context.Context, overdraft time.Duration) (taken bool, err error) {
	select {
	case g.slots <- struct{}{}:
		return true, nil
	default:
	}
	defer g.countWait()()
	timer := time.NewTimer(cmp.Or(overdraft, g.pool.limits.Wait))
	defer timer.Stop()
	select {
	case g.slots <- struct{}{}:
		return true, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case <-timer.C:
	}
	if overdraft > 0 {
		return false, nil
	}
	return false, sqlerr.New(pgerrcode.TooManyConnections,
		fmt.Sprintf("no connection to %s became free in %s", g.name, g.pool.limits.Wait),
		"End the transactions that are left open, or raise --pool-size or --pool-timeout.")
}

func (g *Group) takeIdle(preferred *Conn) *Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.idle, preferred)
	if i < 0 {
		if i = len(g.idle) - 1; i < 0 {
			return nil
		}
	}
	c := g.idle[i]
	g.idle = slices.Delete(g.idle, i, i+1)
	return c
}

func (g *Group) open(ctx context.Context) (*Conn, error) {
	raw, err := g.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := newConn(g, raw)
	c.expires, c.quiet = g.pool.expiry(), quietCheck(raw.Conn)
	g.pool.mu.Lock()
	defer g.pool.mu.Unlock()
	g.pool.open[c] = struct{}{}
	return c, nil
}

// Release gives a connection back, or closes it if it is not fit for another.
func (c *Conn) Release() {
	g := c.group
	c.OnNotice = nil
	c.idleSince = time.Now()
	keep := c.broken == nil && !c.stateUnknown && !c.Busy() && !c.InTransaction() && c.idleSince.Before(c.expires)
	if keep {
		g.mu.Lock()
		if keep = len(g.idle) < cap(g.slots); keep {
			g.idle = append(g.idle, c)
		}
		counted := c.counted
		c.counted = false // under the lock, since the next holder sets it
		g.mu.Unlock()
		if counted {
			<-g.slots
		}
	}
	if !keep {
		c.close()
		c.Detach()
	}
}

// Detach stops counting a connection against its group's size, for a client that will keep it indefinitely.
func (c *Conn) Detach() {
	if c.counted {
		c.counted = false
		<-c.group.slots
	}
}
