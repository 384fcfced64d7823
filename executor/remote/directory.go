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

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/pool"
)

// A Directory is what the callers of one router share. Its zero value is ready, and it is safe for concurrent use.
type Directory struct {
	sources recent[sourceKey, *clusterSource]
	rights  recent[rightKey, struct{}]

	mu     sync.RWMutex
	groups map[groupKey]*group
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
	d.mu.RUnlock()
	if g != nil {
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
