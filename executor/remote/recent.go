package remote

import (
	"sync"
	"sync/atomic"
	"time"
)

// AnswersLast is how long home's word on a cluster's version or on a right is trusted, unless the router knows of a change.
const AnswersLast = 100 * time.Millisecond

// maxRecent bounds what callers can make the router remember by naming clusters.
const maxRecent = 4096

// A recent holds what home has answered lately. Its zero value is ready, and it is safe for concurrent use.
type recent[K comparable, V any] struct {
	mu      sync.RWMutex
	answers map[K]*recentAnswer[V]
}

type recentAnswer[V any] struct {
	value    V
	epoch    epoch
	asked    time.Time
	renewing atomic.Bool
}

// An epoch changes with whatever the router knows might change an answer.
type epoch struct{ generation, homeWrites uint64 }

// get returns the answer for a key, or reports false if the caller is to ask home.
// Once an answer is due, a single caller asks, and the others go on with the old one for as long again.
func (r *recent[K, V]) get(key K, now epoch) (value V, ok bool) {
	r.mu.RLock()
	a := r.answers[key]
	r.mu.RUnlock()
	if a == nil || a.epoch != now {
		return value, false
	}
	if age := time.Since(a.asked); age > 2*AnswersLast || age > AnswersLast && !a.renewing.Swap(true) {
		return value, false
	}
	return a.value, true
}

func (r *recent[K, V]) put(key K, value V, now epoch, asked time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answers == nil || len(r.answers) >= maxRecent {
		r.answers = map[K]*recentAnswer[V]{}
	}
	r.answers[key] = &recentAnswer[V]{value: value, epoch: now, asked: asked}
}
