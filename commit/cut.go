package commit

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

const (
	// MarkQuery gives a database's mark. Run it after the snapshot is taken, and pass its binary value to Admits.
	MarkQuery = "SELECT last_value FROM shunt.mark"
	// Lease is how long a cut holds commits up, unless it is renewed.
	Lease = 250 * time.Millisecond
)

// A Cut divides the commits that span databases into those that a statement sees and those that it does not.
// The snapshots that it admits all agree with it, and so with each other. It belongs to one goroutine.
type Cut struct {
	coordinator *Coordinator
	// marks holds the marks of the databases on which no commit was under way.
	marks map[mapping.Database]int64

	// A cut with a round keeps the gate closed until its lease ends.
	round  *round
	lease  *time.Timer
	lapsed atomic.Bool
	// relied is true if it has admitted a snapshot because the gate was closed.
	relied bool
}

// Guess returns a cut that rests on remembered marks, and so blocks no commit. It returns nil if some of the databases
// have had commits lately.
func (c *Coordinator) Guess(dbs mapping.Set) *Cut {
	if marks := c.marks.steady(dbs); marks != nil {
		return &Cut{coordinator: c, marks: marks}
	}
	return nil
}

// Hold returns a cut that keeps the gate closed. The caller must Release it.
func (c *Coordinator) Hold(ctx context.Context, dbs mapping.Set) (*Cut, error) {
	r, err := c.gate.join(ctx, dbs)
	if err != nil {
		return nil, err
	}
	k := &Cut{coordinator: c, marks: r.marks, round: r}
	k.lease = time.AfterFunc(Lease, k.leave)
	return k, nil
}

// Guessed reports whether the cut comes from Guess.
func (k *Cut) Guessed() bool { return k.round == nil }

func (k *Cut) leave() {
	k.lapsed.Store(true)
	k.round.members.Done()
}

// Admits reports whether a snapshot agrees with the cut, given the mark that its database had afterwards.
func (k *Cut) Admits(db mapping.Database, mark []byte) bool {
	if k.marks[db] == int64(binary.BigEndian.Uint64(mark)) {
		return true
	}
	if k.Guessed() {
		k.coordinator.marks.observe(db, 0)
		return false
	}
	k.relied = true
	return !k.lapsed.Load()
}

// Renew reports whether the gate is still closed, and if so keeps it closed for a time from now.
func (k *Cut) Renew(lease time.Duration) bool {
	if k.Guessed() || !k.lease.Stop() {
		return false
	}
	k.lease.Reset(lease)
	k.relied = true
	return true
}

// Release lets commits go on. It may be repeated.
func (k *Cut) Release() {
	if !k.Guessed() && k.lease.Stop() {
		k.leave()
	}
}

// Confirm releases the cut, and reports whether the gate really was closed whenever the cut relied on that.
// It was not if home ended the gate's session.
func (k *Cut) Confirm() bool {
	k.Release()
	return !k.relied || k.round.intact()
}

// HasSnapshot reports whether a server's process holds a snapshot.
func (c *Coordinator) HasSnapshot(ctx context.Context, db mapping.Database, process uint32) (has bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err = c.watcher.With(ctx, db, func(conn *pgconn.PgConn) (err error) {
		has, err = query.Value[bool](ctx, conn,
			"SELECT pg_catalog.to_jsonb(backend_xmin IS NOT NULL) FROM pg_catalog.pg_stat_get_activity($1)", query.JSON(process))
		return err
	})
	return has, err
}

// markCache holds what the marks were when last read. It is safe for concurrent use.
type markCache struct {
	mu     sync.RWMutex
	latest map[mapping.Database]int64
	// repeated holds the databases whose last two marks were equal. On a busier one, a guess would mostly fail.
	repeated mapping.Set
}

// observe takes a mark that has been read, which is zero if a commit was under way.
func (m *markCache) observe(db mapping.Database, mark int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.repeated = m.repeated.Without(db)
	if mark != 0 && mark == m.latest[db] {
		m.repeated = m.repeated.With(db)
	}
	m.latest[db] = mark
}

// steady returns the marks of some databases, or nil unless all are repeated.
func (m *markCache) steady(dbs mapping.Set) map[mapping.Database]int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if !m.repeated.Covers(dbs) {
		return nil
	}
	marks := make(map[mapping.Database]int64, dbs.Len())
	for db := range dbs.All() {
		marks[db] = m.latest[db]
	}
	return marks
}
