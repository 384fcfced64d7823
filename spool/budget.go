package spool

import "sync/atomic"

// A Budget is the memory that its spools share. It is safe for concurrent use.
type Budget struct {
	free atomic.Int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget {
	b := &Budget{}
	b.free.Store(bytes)
	return b
}

// New returns an empty spool, which holds neither memory nor a file yet.
func (b *Budget) New() *Spool { return &Spool{budget: b} }

// take reserves n bytes, or none.
func (b *Budget) take(n int64) bool {
	for {
		free := b.free.Load()
		if free < n {
			return false
		}
		if b.free.CompareAndSwap(free, free-n) {
			return true
		}
	}
}

func (b *Budget) give(n int64) { b.free.Add(n) }
