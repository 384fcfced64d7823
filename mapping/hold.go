package mapping

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// A Use is what a statement does with a table. Each includes those before it.
type Use uint8

// The uses.
const (
	Reading Use = iota + 1
	Writing     // or locking rows
	Locking     // the whole table, as TRUNCATE does
)

// A Hold asks the routers to keep statements from the tables of a change.
//
// The databases' locks and fences make a change safe without it. It is there so that the change gets
// its locks under any load, and so that a transaction waits for the new layout rather than fail by the old.
type Hold struct {
	// Serial differs for each hold of a change.
	Serial int64  `json:"serial"`
	Tables []Name `json:"tables"`
	// Stops is the least use that must wait.
	Stops Use `json:"stops"`
	// Sequences is true if whatever uses a sequence must wait too.
	Sequences bool `json:"sequences"`
	// Drain is how long transactions that are under way may go on. They may have locks that the change needs.
	Drain time.Duration `json:"drain"`
}

// Covers reports whether a use of a table must wait.
func (h *Hold) Covers(table Name, use Use) bool {
	return use >= h.Stops && slices.Contains(h.Tables, table)
}

// switchPoll is how often home is read while statements wait. A commit's NOTIFY comes only after it has removed its files.
const switchPoll = 10 * time.Millisecond

// An era is the time for which one hold, or none, is in force.
type era struct {
	hold Hold
	// running counts the transactions that began in it.
	running atomic.Int64
	// draining is the era before, for as long as earlier transactions may go on.
	draining atomic.Pointer[era]
	over     chan struct{}
}

func newEra(h *Hold) *era {
	e := &era{over: make(chan struct{})}
	if h != nil {
		e.hold = *h
	}
	return e
}

// setHold returns once the hold is fully in force. Only home's monitor calls it.
func (w *Watcher) setHold(h *Hold) {
	last, next := w.era.Load(), newEra(h)
	if next.hold.Stops == Reading {
		time.AfterFunc(switchPoll, func() { w.home.ask(false) })
	}
	if next.hold.Serial == last.hold.Serial {
		return
	}
	next.draining.Store(last)
	w.era.Store(next)
	close(last.over)
	for deadline := time.Now().Add(next.hold.Drain); last.running.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	next.draining.Store(nil)
}

// A Ticket says when a transaction began, relative to the holds. The zero value is one that has not.
type Ticket struct{ era *era }

// Return ends the transaction.
func (t *Ticket) Return() { t.join(nil) }

func (t *Ticket) join(e *era) {
	if e != nil {
		e.running.Add(1)
	}
	if t.era != nil {
		t.era.running.Add(-1)
	}
	t.era = e
}

// Admit is called before each statement of a transaction. If a hold stops the statement, it waits until
// that has ended and reports false. The statement must then be planned again, and admitted again.
func (w *Watcher) Admit(ctx context.Context, t *Ticket, stops func(*Hold) bool) (bool, error) {
	e := w.era.Load()
	if t.era == nil {
		t.join(e)
		e = w.era.Load() // a hold that came in between may not have counted it
	}
	if e.hold.Serial == 0 || !stops(&e.hold) {
		return true, nil
	}
	if earlier := e.draining.Load(); earlier != nil && t.era != e {
		if t.join(earlier); e.draining.Load() != nil {
			return true, nil
		}
	}
	t.Return()
	select {
	case <-e.over:
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}
