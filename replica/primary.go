package replica

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

// maxUnflushed is how long replicas may wait for WAL that the primary has not flushed, before the router has it flushed.
// A primary that commits nothing more would take up to 15 s by itself.
const maxUnflushed = 50 * time.Millisecond

// A sample is what a primary has committed at one moment.
type sample struct {
	// position is past every commit.
	position
	// prepared holds the ids of the routers' prepared transactions. Any of them may have committed in another database already.
	prepared []string
}

// A primary takes samples of a target's primary server.
type primary struct {
	samples *coalescer[sample]

	// The rest belongs to run.
	target *mapping.Target
	conn   *pollConn
	// snapshot changes whenever a transaction ends. At its last change, the WAL ended at lsn.
	snapshot string
	lsn      uint64
	changed  time.Time
}

func newPrimary(target *mapping.Target) *primary {
	return &primary{samples: newCoalescer[sample](), target: target}
}

// run takes the samples that are asked for, until ctx ends.
func (p *primary) run(ctx context.Context) {
	p.samples.serve(ctx, endpoint.Timeout(p.target.Config), p.takeSample)
	p.conn.close()
}

// sampleSQL reads the positions last, so that they are past whatever the rest shows as committed.
// It runs for most reads, so it has no join and makes no JSON.
const sampleSQL = `
	SELECT pg_current_snapshot(),
		array_to_string(ARRAY(SELECT transaction FROM pg_prepared_xact() WHERE dbid = $1 AND starts_with(gid, 'pgshunt ')), ' '),
		pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn()`

// flushSQL changes nothing. It locks a row, which is logged, so its commit flushes the WAL.
const flushSQL = `SELECT set_config('synchronous_commit', 'local', true) FROM shunt.installation FOR KEY SHARE SKIP LOCKED`

func (p *primary) takeSample(ctx context.Context) (_ sample, err error) {
	if p.conn == nil || p.conn.IsClosed() {
		if p.conn, err = connect(ctx, p.target.Name, p.target.Config, sampleSQL); err != nil {
			return sample{}, err
		}
		p.snapshot = ""
	}
	row, err := p.conn.poll(ctx, []byte(p.conn.DatabaseOID))
	if err != nil {
		return sample{}, err
	}
	snapshot, prepared := string(row[0]), strings.Fields(string(row[1]))
	flushed, inserted := binary.BigEndian.Uint64(row[2]), binary.BigEndian.Uint64(row[3])
	// An asynchronous commit is visible before it is flushed, so the flushed position is not enough.
	// The inserted one is, but it also counts the work of open transactions. So it is taken only after one has ended.
	switch {
	case snapshot != p.snapshot:
		p.snapshot, p.lsn, p.changed = snapshot, p.conn.endOfRecord(inserted), time.Now()
	case p.lsn > flushed && time.Since(p.changed) > maxUnflushed:
		_ = query.Exec(ctx, p.conn.PgConn, flushSQL) // without it, the primary serves the reads for longer
		p.changed = time.Now()
	}
	return sample{position{p.conn.history, max(p.lsn, flushed)}, prepared}, nil
}

// committed returns a position past all that has committed, and past the two-phase commits that are under way.
// A client may have seen one of those in another database, or been told of it while the target was down.
// It reports false if the primary does not answer, or one of them does not end soon.
func (p *primary) committed(ctx context.Context) (position, bool) {
	first, err := p.samples.get(ctx)
	if err != nil || len(first.prepared) == 0 {
		return first.position, err == nil
	}
	wasPrepared := func(xid string) bool { return slices.Contains(first.prepared, xid) }
	for began := time.Now(); time.Since(began) < maxLag; time.Sleep(time.Since(began) / 2) {
		if now, err := p.samples.get(ctx); err != nil || !slices.ContainsFunc(now.prepared, wasPrepared) {
			return now.position, err == nil
		}
	}
	return position{}, false
}
