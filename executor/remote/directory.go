// Package remote makes the calls of PL/Proxy functions: it finds a call's cluster and partitions, and runs the query there.
//
// A call is no part of the session's transaction. Each partition's share of it takes a connection, commits, and gives the
// connection back, so none waits for one connection while it holds another.
// A partition never gets the router's own login, and nothing here reads the router's environment or its credentials' files.
package remote

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/pool"
)

// FindingsLast is how long a cluster's version is trusted, unless a write at home passes through this router.
const FindingsLast = 100 * time.Millisecond

// maxFindings bounds what callers can make the router remember by naming clusters.
const maxFindings = 4096

// A Directory is what the callers of one router share. Its zero value is ready, and it is safe for concurrent use.
type Directory struct {
	mu       sync.RWMutex
	findings map[findingKey]*finding
	groups   map[groupKey]*group
}

// A findingKey is a cluster's name, and all that decides what it means.
type findingKey struct {
	name     string
	settings unique.Handle[string]
	private  uint64
	// function is set for one that has rights or settings of its own.
	function uint32
}

// An epoch changes with whatever the router knows might change a cluster.
type epoch struct{ generation, homeWrites uint64 }

// current returns the finding for a key, or nil if the caller is to ask home.
// Once one is due, a single caller asks, and the others go on with it for as long again.
func (d *Directory) current(key findingKey, now epoch) *finding {
	d.mu.RLock()
	f := d.findings[key]
	d.mu.RUnlock()
	if f == nil || f.epoch != now {
		return nil
	}
	if age := time.Since(f.asked); age > 2*FindingsLast || age > FindingsLast && !f.renewing.Swap(true) {
		return nil
	}
	return f
}

func (d *Directory) keep(key findingKey, f *finding) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.findings == nil || len(d.findings) >= maxFindings {
		d.findings = map[findingKey]*finding{}
	}
	d.findings[key] = f
}

// A group is the pool's connections for one groupKey.
type group struct {
	*pool.Group
	key pool.Key
	// reached is set once it has had a connection.
	reached atomic.Bool

	mu     sync.Mutex
	usages map[string]*usage // by query
}

// acquire returns a connection to a partition. Calls share none with transactions, which hold theirs while they wait for a call.
func (d *Directory) acquire(ctx context.Context, connections *pool.Pool, p *Partition) (*pool.Conn, error) {
	g := d.group(connections, p)
	conn, err := g.Acquire(ctx, pool.Want{Preferred: p.last, Overdraft: 0})
	if err == nil && !g.reached.Load() {
		g.reached.Store(true)
	} else if err != nil && !g.reached.Load() { // arguments can make any number of strings that lead nowhere
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.groups[p.key] == g && connections.Forget(g.key) {
			delete(d.groups, p.key)
		}
	}
	return conn, err
}

func (d *Directory) group(connections *pool.Pool, p *Partition) *group {
	d.mu.RLock()
	g := d.groups[p.key]
	if d.mu.RUnlock(); g != nil {
		return g
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.groups == nil {
		d.groups = map[groupKey]*group{}
	}
	if d.groups[p.key] == nil {
		key := pool.Key{Database: &pgconn.Config{}} // only its identity counts
		d.groups[p.key] = &group{Group: connections.Group(key, "partition "+p.Name, p.dial), key: key}
	}
	return d.groups[p.key]
}
