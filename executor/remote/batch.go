package remote

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// A partition that gets a query hotCalls times within a period is asked whether it only reads. A yes holds for two periods.
	period   = 250 * time.Millisecond
	hotCalls = 100
	// afterFailing is how long a no holds.
	afterFailing = 10 * time.Second
	// A result with more rows or bytes would hold up the other calls of a batch.
	maxSharedRows, maxSharedBytes = 100, 16 << 10
	// maxUsages bounds the queries that are counted for one group.
	maxUsages = 1024
)

//go:embed only_reads.sql
var onlyReadsQuery string

// A usage says how much one query is used on one group, and whether its calls may go in batches.
type usage struct {
	// limited is the query for a batch.
	limited []byte

	mu                     sync.Mutex
	calls                  int
	since, passes, failing time.Time
}

func (g *group) usageOf(query string) *usage {
	g.mu.Lock()
	defer g.mu.Unlock()
	u := g.usages[query]
	if u == nil {
		if g.usages == nil || len(g.usages) >= maxUsages {
			g.usages = map[string]*usage{}
		}
		u = &usage{limited: fmt.Appendf(nil, `SELECT * FROM (%s) "limited#" LIMIT %d`, query, maxSharedRows+1)}
		g.usages[query] = u
	}
	return u
}

// count counts a call. It reports whether that may go in a batch, and whether the partition is first to check the query.
func (u *usage) count(now time.Time) (batched, checks bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if now.Sub(u.since) > period {
		u.since, u.calls = now, 0
	}
	u.calls++
	return now.Before(u.passes), u.calls == hotCalls && now.After(u.failing)
}

func (u *usage) setBatchable(now time.Time, passed bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.passes = now.Add(2 * period)
	if !passed {
		u.passes, u.failing = time.Time{}, now.Add(afterFailing)
	}
}

// A leader lends a connection to a batch of calls. The batch is read-only, so that one which
// is not answered can be made again even if its function has changed since it was checked.
type leader struct {
	*exchange
	ctx   context.Context
	share *share
	now   time.Time
	conn  *pool.Conn
	stop  func()
}

func (l *leader) Connect() (_ *pool.Conn, clean bool, err error) {
	if l.conn, err = l.connect(l.ctx, l.share.Partition); err != nil {
		return nil, false, err
	}
	l.stop = l.conn.CloseWhenDone(l.ctx)
	// The batches of one period are as one client, which no session's number reaches.
	if err := l.claim(l.conn, math.MaxUint64-uint64(l.now.UnixNano()/int64(period))); err != nil {
		l.Disconnect()
		return nil, false, err
	}
	l.conn.QueueCall("SET TRANSACTION READ ONLY")
	l.applySettings(l.conn, l.share.Partition)
	l.conn.OnNotice = l.noticesTo(l.share)
	return l.conn, true, nil
}

func (l *leader) Disconnect() {
	conn := l.conn
	l.stop()
	if !conn.Busy() {
		conn.Release()
		return
	}
	conn.OnNotice = nil
	go func() {
		conn.Abandon()
		conn.Release()
	}()
}

func (l *leader) onlyReads() bool {
	conn, _, err := l.Connect()
	if err != nil {
		return false
	}
	defer l.Disconnect()
	conn.QueueCall(setLocal, []byte("search_path"), []byte("pg_catalog, pg_temp"))
	conn.QueueCall(setLocal, []byte("jit"), []byte("off"))
	passed, err := conn.Call(onlyReadsQuery, []byte(l.function.Remote))
	return err == nil && passed[0] == 1
}

// runShared runs a call's only share along with other sessions' calls, if it is frequent and only reads. See pool.Batcher.
// It reports false if the share has yet to run.
func (x *exchange) runShared(ctx context.Context, s *share) bool {
	if len(s.settings) > 0 || x.describesFirst() || !x.session.Settings().PrintsExactly() || !charset.ASCII([]byte(x.function.Remote)) {
		return false
	}
	g, l := x.directory.group(x.session.Pool, s.Partition), &x.leader
	*l = leader{exchange: x, ctx: ctx, share: s, now: time.Now()}
	u := g.usageOf(x.function.Remote)
	batched, checks := u.count(l.now)
	if checks {
		batched = l.onlyReads()
		u.setBatchable(l.now, batched)
	}
	if !batched {
		return false
	}
	var version int64
	if x.cluster.table != nil {
		version = x.session.Layout.Version
	}
	read := &x.read
	read.Request = x.request(s, x.passthrough != nil)
	read.Request.SQL = u.limited
	answered, _ := g.Batcher(x.session.Settings(), version).Do(read, l) // an error comes again when the share runs by itself
	for frame, rest := wire.CutFrame(read.Reply); answered && frame != nil; frame, rest = wire.CutFrame(rest) {
		answered = x.addFrame(s, frame, x.passthrough != nil) == nil
	}
	read.Request = backend.Request{}
	if s.rows > maxSharedRows || len(read.Reply) > maxSharedBytes {
		u.setBatchable(l.now, false)
		answered, read.Reply = answered && s.rows <= maxSharedRows, nil
	}
	if !answered {
		s.close()
		s.result = result{}
	}
	return answered
}
