package watch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pgshunt/pgshunt/mapping"
)

// switchPoll is how often home is read while statements wait. A commit's NOTIFY comes only after it has removed its files.
const switchPoll = 10 * time.Millisecond

// An era is the time for which one hold, or none, is in force.
type era struct {
	hold mapping.Hold
	// running counts the transactions that began in it.
	running atomic.Int64
	// draining is the era before, for as long as earlier transactions may go on.
	draining atomic.Pointer[era]
	over     chan struct{}
}

func newEra(h *mapping.Hold) *era {
	e := &era{over: make(chan struct{})}
	if h != nil {
		e.hold = *h
	}
	return e
}

// setHold returns once the hold is fully in force. Only home's monitor calls it.
func (w *Watcher) setHold(h *mapping.Hold) {
	last, next := w.era.Load(), newEra(h)
	if next.hold.Stops == mapping.Reading {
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
func (w *Watcher) Admit(ctx context.Context, t *Ticket, stops func(*mapping.Hold) bool) (bool, error) {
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
