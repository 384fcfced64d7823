package watch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pgshunt/pgshunt/mapping"
)

// switchPoll is how often home is read while statements wait. A commit's NOTIFY comes only after it has removed its files.
const switchPoll = 10 * time.Millisecond

// A period is the time for which one hold, or none, is in force.
type period struct {
	hold mapping.Hold
	// running counts the transactions that began in it.
	running atomic.Int64
	// draining is the period before, for as long as earlier transactions may go on.
	draining atomic.Pointer[period]
	over     chan struct{}
}

func newPeriod(h *mapping.Hold) *period {
	p := &period{over: make(chan struct{})}
	if h != nil {
		p.hold = *h
	}
	return p
}

// setHold returns once the hold is fully in force. Only home's monitor calls it.
func (w *Watcher) setHold(h *mapping.Hold) {
	last, next := w.period.Load(), newPeriod(h)
	if next.hold.Stops == mapping.Reading {
		time.AfterFunc(switchPoll, func() { w.home.ask(false) })
	}
	if next.hold.Serial == last.hold.Serial {
		return
	}
	next.draining.Store(last)
	w.period.Store(next)
	close(last.over)
	for deadline := time.Now().Add(next.hold.Drain); last.running.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	next.draining.Store(nil)
}

// A Ticket says when a transaction began, relative to the holds. The zero value is one that has not.
type Ticket struct{ period *period }

// Return ends the transaction.
func (t *Ticket) Return() { t.join(nil) }

func (t *Ticket) join(p *period) {
	if p != nil {
		p.running.Add(1)
	}
	if t.period != nil {
		t.period.running.Add(-1)
	}
	t.period = p
}

// Admit is called before each statement of a transaction. If a hold stops the statement, it waits until
// that has ended and reports false. The statement must then be planned again, and admitted again.
func (w *Watcher) Admit(ctx context.Context, t *Ticket, stops func(*mapping.Hold) bool) (bool, error) {
	p := w.period.Load()
	if t.period == nil {
		t.join(p)
		p = w.period.Load() // a hold that came in between may not have counted it
	}
	if p.hold.Serial == 0 || !stops(&p.hold) {
		return true, nil
	}
	// A transaction that began before the hold may go on while that drains, since it may have locks already.
	if earlier := p.draining.Load(); earlier != nil && t.period != p {
		t.join(earlier)
		if p.draining.Load() != nil {
			return true, nil
		}
	}
	t.Return()
	select {
	case <-p.over:
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}
