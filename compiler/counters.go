package compiler

import "sync/atomic"

// A Backoff keeps the executions of one program from trying a short cut that has lately failed. It is safe for concurrent use.
type Backoff struct{ left atomic.Int32 }

// Skip has a number of executions go the long way.
func (b *Backoff) Skip(executions int32) { b.left.Store(executions) }

// Allow reports whether this execution may take the short cut.
func (b *Backoff) Allow() bool { return b.left.Load() <= 0 || b.left.Add(-1) < 0 }

// hotRuns is how often a statement must run in one epoch for each connection to gain by preparing it.
const hotRuns = 200

// A HotCounter tells whether a statement runs often. It is safe for concurrent use.
// Once it is hot in an epoch, Count only reads it, so that sessions do not contend for it.
type HotCounter struct{ epoch, runs, hotIn atomic.Int64 }

// Count counts a run, and reports whether there were many in its epoch or the one before.
func (h *HotCounter) Count(epoch int64) bool {
	if h.hotIn.Load() != epoch {
		if h.epoch.Swap(epoch) != epoch {
			h.runs.Store(0)
		}
		if h.runs.Add(1) >= hotRuns {
			h.hotIn.Store(epoch)
		}
	}
	return h.hotIn.Load() >= epoch-1
}
