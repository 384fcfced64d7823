package pool

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// crowded is the mean size of a lane's batches from which reads wait for the batch before theirs, to be sent together.
	crowded = 3
	// maxWaiting is how long they wait for that, and maxStall how long for the batch's answers.
	maxWaiting, maxStall = 2 * time.Millisecond, 5 * time.Millisecond
	// A batch fits in a socket's buffer, so that writing it never waits for the server.
	maxBatchReads, maxBatchBytes = 64, 32 << 10
	// After stalls in a row, a lane sends reads singly for a time that doubles up to maxPause.
	firstPause, maxPause = 10 * time.Millisecond, time.Second
)

// A Batcher sends the short reads of sessions that have one login and the same settings. Under load it sends many
// in one write and one transaction, which spares the server most of its system calls and wake-ups.
//
// It has no goroutine or connection of its own: one of the readers leads each batch, on its own connection.
// A read that the batch did not answer is simply repeated by its owner, so nothing but rows passes between sessions.
type Batcher struct {
	mu sync.Mutex
	// leaders counts the batches under way, and boarding those of them whose reads have yet to be taken from waiting.
	leaders, boarding int
	waiting           []*SharedRead
	// riders is the recent mean of the reads in a batch besides its leader's.
	riders      float64
	overdue     *time.Timer // runs while any are waiting
	pause       time.Duration
	pausedUntil time.Time
}

// A SharedRead is a query that is quick, gives little, and leaves no trace. It belongs to one session, which reuses it.
type SharedRead struct {
	Request Request
	// Reply holds the frames of the answer, up to its CommandComplete.
	Reply []byte

	answered bool
	woken    chan wakeUp
	batch    []*SharedRead // while it leads
}

type wakeUp uint8

const (
	toLead wakeUp = iota
	toLeave
)

// A Leader gives the connection for a batch.
type Leader interface {
	// Connect returns a connection in the lane's state, and whether it holds nothing else of its session's.
	Connect() (conn *Conn, clean bool, err error)
	// Disconnect gives it up. If it is still busy, it must be abandoned without waiting for it.
	Disconnect()
}

// Do runs a read. If it was not answered and there is no error, the caller must repeat it by itself.
func (l *Batcher) Do(r *SharedRead, leader Leader) (answered bool, err error) {
	r.Reply, r.answered = r.Reply[:0], false
	switch leads, alone := l.join(r); {
	case !leads && <-r.woken == toLeave:
		return r.answered, nil
	case !alone:
		runtime.Gosched() // so that the clients whose queries have arrived can join
	}
	conn, clean, err := leader.Connect()
	batch := l.board(r, clean && err == nil)
	stalled := false
	if err == nil {
		stalled, err = conn.readAll(batch)
		leader.Disconnect()
	}
	for _, other := range batch[1:] {
		other.woken <- toLeave
	}
	l.leave(len(batch) > 1, stalled)
	if clear(batch); len(batch) > 1 { // the error may be another's
		return r.answered, nil
	}
	return err == nil, err
}

// join reports whether r is to lead, rather than wait, and whether it seems to be the lane's only user.
func (l *Batcher) join(r *SharedRead) (leads, alone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open() {
		l.leaders, l.boarding = l.leaders+1, l.boarding+1
		return true, l.leaders == 1 && l.riders < 0.1
	}
	if r.woken == nil {
		r.woken = make(chan wakeUp, 1)
	}
	if l.waiting = append(l.waiting, r); len(l.waiting) == 1 {
		l.startClock()
	}
	l.promoteIfDue()
	return false, false
}

// open reports whether another batch may begin. Until load has made batches large, no read waits for another's answer.
func (l *Batcher) open() bool {
	return l.boarding == 0 && (l.leaders == 0 || 1+l.riders < crowded || len(l.waiting) >= maxBatchReads) || l.paused()
}

func (l *Batcher) paused() bool { return l.pause > firstPause && time.Now().Before(l.pausedUntil) }

// board returns the batch that r leads.
func (l *Batcher) board(r *SharedRead, shared bool) []*SharedRead {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := 0
	for size := r.Request.size(); shared && !l.paused() && taken < min(len(l.waiting), maxBatchReads-1); taken++ {
		if size += l.waiting[taken].Request.size(); size > maxBatchBytes {
			break
		}
	}
	r.batch = append(append(r.batch[:0], r), l.waiting[:taken]...)
	l.waiting, l.boarding = slices.Delete(l.waiting, 0, taken), l.boarding-1
	l.riders += (float64(taken) - l.riders) / 8
	if taken > 0 && len(l.waiting) == 0 {
		l.overdue.Stop()
	}
	l.promoteIfDue()
	return r.batch
}

func (l *Batcher) leave(shared, stalled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.leaders--; {
	case stalled:
		l.pause = min(max(2*l.pause, firstPause), maxPause)
		l.pausedUntil = time.Now().Add(l.pause)
	case shared:
		l.pause = 0
	}
	l.promoteIfDue()
}

func (l *Batcher) promoteIfDue() {
	if len(l.waiting) > 0 && l.open() {
		l.promote()
	}
}

// promote makes the read that has waited longest a leader.
func (l *Batcher) promote() {
	l.waiting[0].woken <- toLead
	l.waiting, l.leaders, l.boarding = slices.Delete(l.waiting, 0, 1), l.leaders+1, l.boarding+1
}

func (l *Batcher) startClock() {
	if l.overdue != nil {
		l.overdue.Reset(maxWaiting)
		return
	}
	l.overdue = time.AfterFunc(maxWaiting, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for range min(l.boarding+1, len(l.waiting)) { // leaders may be waiting for the pool, where only they can be canceled
			l.promote()
		}
		if len(l.waiting) > 0 {
			l.startClock()
		}
	})
}

func (l *Batcher) unused() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leaders == 0 && len(l.waiting) == 0
}
