package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/sqlerr"
)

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

// A Want says which connection a caller needs. The zero value takes any, and waits its turn.
type Want struct {
	// Preferred is taken if it is idle and will do. It may have the caller's settings and prepared statements.
	Preferred *Conn
	// Settings, if not nil, rules out connections that define other custom settings. A server cannot forget such a
	// setting's name, and gives an empty string for it ever after, where a session that never set it expects NULL.
	Settings *guc.Settings
	// Overdraft, if not zero, is how long to wait before going beyond the group's size.
	// That keeps callers who hold some connections and need more from deadlocking.
	Overdraft time.Duration
}

// Acquire returns a connection, which the caller must Release.
func (g *Group) Acquire(ctx context.Context, want Want) (*Conn, error) {
	hasSlot, err := g.takeSlot(ctx, want.Overdraft)
	if err != nil {
		return nil, err
	}
	c, err := g.reuseOrOpen(ctx, want)
	if err != nil {
		g.freeSlot(hasSlot)
		return nil, err
	}
	c.hasSlot = hasSlot
	return c, nil
}

// takeSlot waits for the caller's turn. It reports false if the caller is to go beyond the group's size.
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

func (g *Group) freeSlot(taken bool) {
	if taken {
		<-g.slots
	}
}

func (g *Group) reuseOrOpen(ctx context.Context, want Want) (*Conn, error) {
	for c := g.takeIdle(want); c != nil; c = g.takeIdle(want) {
		if c.seemsAlive() {
			return c, nil
		}
		c.close()
	}
	return g.open(ctx)
}

// takeIdle returns an idle connection with just the wanted custom settings, or else one that can be given them, or nil.
func (g *Group) takeIdle(want Want) *Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := g.findIdle(want.Preferred, func(c *Conn) bool { return want.Settings == nil || want.Settings.SameCustomNames(c.State.Settings) })
	if i < 0 {
		i = g.findIdle(want.Preferred, func(c *Conn) bool { return want.Settings.HasCustomNamesOf(c.State.Settings) })
	}
	if i < 0 {
		return nil
	}
	c := g.idle[i]
	g.idle = slices.Delete(g.idle, i, i+1)
	return c
}

// findIdle returns the position of the preferred connection if that fits, or else of the latest that does, or -1.
func (g *Group) findIdle(preferred *Conn, fits func(*Conn) bool) int {
	if i := slices.Index(g.idle, preferred); i >= 0 && fits(preferred) {
		return i
	}
	for i, c := range slices.Backward(g.idle) {
		if fits(c) {
			return i
		}
	}
	return -1
}

func (g *Group) open(ctx context.Context) (*Conn, error) {
	raw, err := g.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: backend.New(raw, g.name), Opened: time.Now(), group: g, expires: g.pool.expiry(), quiet: quietCheck(raw.Conn)}
	g.pool.mu.Lock()
	defer g.pool.mu.Unlock()
	g.pool.open[c] = struct{}{}
	return c, nil
}

// putIdle keeps a connection for the next caller. If the group then has too many, it closes the one that was idle longest:
// the others may all have settings that rule them out, and each caller would then have to open its own.
func (g *Group) putIdle(c *Conn) {
	var surplus *Conn
	g.mu.Lock()
	if g.idle = append(g.idle, c); len(g.idle) > cap(g.slots) {
		surplus = g.idle[0]
		g.idle = slices.Delete(g.idle, 0, 1)
	}
	g.mu.Unlock()
	if surplus != nil {
		surplus.close()
	}
}
