package pool

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
)

const (
	// Once the mean batch has busyBatchSize reads, new reads wait for the running batch to end, and form the next one.
	busyBatchSize = 3
	// maxWait is how long they wait for that.
	maxWait = 2 * time.Millisecond
	// maxStall is how long they wait for their batch's answers, before each repeats its read by itself.
	maxStall = 5 * time.Millisecond
	// A batch fits in a socket's buffer, so that writing it never waits for the server.
	maxBatchReads, maxBatchBytes = 64, 32 << 10
	// After stalls in a row, reads are sent singly for a time that doubles up to maxPause.
	firstPause, maxPause = 10 * time.Millisecond, time.Second
)

// A Batcher sends the short reads of sessions that have one login and the same settings. Under load it sends many
// in one write and one transaction, which spares the server most of its system calls and wake-ups.
//
// It has no goroutine or connection of its own: one of the readers leads each batch, on its own connection.
// A read that the batch did not answer is simply repeated by its owner, so nothing but rows passes between sessions.
type Batcher struct {
	mu sync.Mutex
	// leaders counts the batches under way, and collecting those of them that have yet to take their reads from waiting.
	leaders, collecting int
	waiting             []*SharedRead
	// meanFollowers is the recent mean of the reads in a batch besides its leader's.
	meanFollowers float64
	overdue       *time.Timer // runs while any are waiting
	pause         time.Duration
	pausedUntil   time.Time
}

// batcherKey is the state of a connection that reads must agree on.
type batcherKey struct {
	settings guc.Digest
	version  int64
}

// Batcher returns the batcher for sessions with some settings and a layout version.
func (g *Group) Batcher(settings *guc.Settings, version int64) *Batcher {
	key := batcherKey{settings.Digest(), version}
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.batchers[key]
	if b == nil {
		b = &Batcher{}
		g.batchers[key] = b
	}
	return b
}

// A SharedRead is a query that is quick, gives little, and leaves no trace. It belongs to one session, which reuses it.
type SharedRead struct {
	backend.Read
	// wake gives a waiting read true if it is to lead a batch, and false once the batch that took it has ended.
	wake chan bool
	// followers and batch are the memory for a batch that it leads. The batch begins with the read itself.
	followers []*SharedRead
	batch     []*backend.Read
}

// A Leader gives the connection for a batch.
type Leader interface {
	// Connect returns a connection with the batcher's settings. It is clean, and so can be shared, if no user's code has run on it.
	Connect() (conn *Conn, clean bool, err error)
	// Disconnect gives it up. If it is still busy, it must be abandoned without waiting for it.
	Disconnect()
}

// Do runs a read. If it was not answered and there is no error, the caller must repeat it by itself.
func (b *Batcher) Do(r *SharedRead, leader Leader) (answered bool, err error) {
	r.Reply, r.Answered = r.Reply[:0], false
	leads, alone := b.join(r)
	if !leads && !<-r.wake {
		return r.Answered, nil
	}
	if !alone {
		runtime.Gosched() // so that the clients whose queries have arrived can join
	}
	return b.lead(r, leader)
}

func (b *Batcher) lead(r *SharedRead, leader Leader) (answered bool, err error) {
	conn, clean, err := leader.Connect()
	b.collect(r, clean && err == nil)
	shared, stalled := len(r.followers) > 0, false
	if err == nil {
		stalled, err = conn.RunBatch(r.batch, maxStall)
		leader.Disconnect()
	}
	for _, follower := range r.followers {
		follower.wake <- false
	}
	clear(r.followers)
	clear(r.batch)
	b.endBatch(shared, stalled)
	if shared { // the error may be another read's
		return r.Answered, nil
	}
	return err == nil, err
}

// join reports whether r is to lead rather than wait, and whether it seems to be the batcher's only user.
func (b *Batcher) join(r *SharedRead) (leads, alone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.mayBegin() {
		b.leaders++
		b.collecting++
		return true, b.leaders == 1 && b.meanFollowers < 0.1
	}
	if r.wake == nil {
		r.wake = make(chan bool, 1)
	}
	b.waiting = append(b.waiting, r)
	if len(b.waiting) == 1 {
		b.startTimer()
	}
	b.promoteIfDue()
	return false, false
}

// mayBegin reports whether another batch may begin. Until load has made batches large, no read waits for another's answer.
func (b *Batcher) mayBegin() bool {
	worthWaiting := b.leaders > 0 && 1+b.meanFollowers >= busyBatchSize && len(b.waiting) < maxBatchReads
	return b.collecting == 0 && !worthWaiting || b.paused()
}

func (b *Batcher) paused() bool { return b.pause > firstPause && time.Now().Before(b.pausedUntil) }

// collect fills the batch that r leads. It takes no other read unless r's connection can be shared.
func (b *Batcher) collect(r *SharedRead, shareable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.followers, r.batch = r.followers[:0], append(r.batch[:0], &r.Read)
	if shareable && !b.paused() {
		size := r.Request.Size()
		for _, next := range b.waiting {
			if size += next.Request.Size(); size > maxBatchBytes || len(r.batch) == maxBatchReads {
				break
			}
			r.followers, r.batch = append(r.followers, next), append(r.batch, &next.Read)
		}
	}
	taken := len(r.followers)
	b.waiting = slices.Delete(b.waiting, 0, taken)
	b.collecting--
	b.meanFollowers += (float64(taken) - b.meanFollowers) / 8
	if taken > 0 && len(b.waiting) == 0 {
		b.overdue.Stop()
	}
	b.promoteIfDue()
}

func (b *Batcher) endBatch(shared, stalled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leaders--
	switch {
	case stalled:
		b.pause = min(max(2*b.pause, firstPause), maxPause)
		b.pausedUntil = time.Now().Add(b.pause)
	case shared:
		b.pause = 0
	}
	b.promoteIfDue()
}

func (b *Batcher) promoteIfDue() {
	if len(b.waiting) > 0 && b.mayBegin() {
		b.promote()
	}
}

// promote makes the read that has waited longest a leader.
func (b *Batcher) promote() {
	b.waiting[0].wake <- true
	b.waiting = slices.Delete(b.waiting, 0, 1)
	b.leaders++
	b.collecting++
}

func (b *Batcher) startTimer() {
	if b.overdue == nil {
		b.overdue = time.AfterFunc(maxWait, b.promoteOverdue)
	} else {
		b.overdue.Reset(maxWait)
	}
}

// promoteOverdue doubles the number of collecting leaders. Those may be stuck waiting for the pool,
// and the reads behind them cannot be canceled until they lead.
func (b *Batcher) promoteOverdue() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for range min(b.collecting+1, len(b.waiting)) {
		b.promote()
	}
	if len(b.waiting) > 0 {
		b.startTimer()
	}
}

func (b *Batcher) unused() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.leaders == 0 && len(b.waiting) == 0
}
