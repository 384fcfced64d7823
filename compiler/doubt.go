package compiler

import "sync/atomic"

// Doubts keeps the executions of one program from a short cut that has lately failed. It is safe for concurrent use.
type Doubts struct{ left atomic.Int32 }

// Raise has a number of executions go the long way.
func (d *Doubts) Raise(executions int32) { d.left.Store(executions) }

// Allow reports whether this execution may take the short cut.
func (d *Doubts) Allow() bool { return d.left.Load() <= 0 || d.left.Add(-1) < 0 }
