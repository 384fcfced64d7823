package replica

import (
	"sync"
	"time"
)

const (
	// refusalLasts is how long a replica is passed over after a client could not connect to it.
	refusalLasts = time.Second
	// refusalRemembered is how long a further refusal of the same role is not logged.
	refusalRemembered = time.Minute
	// anyRole stands for all roles. No role has an empty name.
	anyRole = ""
)

// refusals holds when each role last failed to connect to a replica. It is safe for concurrent use.
type refusals struct{ times sync.Map }

// add reports whether the refusal is the role's first for a long time.
func (r *refusals) add(role string, at time.Time) (first bool) {
	_, repeated := r.times.Swap(role, at)
	return !repeated
}

// recent reports whether a role should not try the replica yet.
func (r *refusals) recent(role string) bool {
	for _, key := range [...]string{role, anyRole} {
		if at, refused := r.times.Load(key); refused && time.Since(at.(time.Time)) < refusalLasts {
			return true
		}
	}
	return false
}

func (r *refusals) forgetOld() {
	for role, at := range r.times.Range {
		if time.Since(at.(time.Time)) > refusalRemembered {
			r.times.CompareAndDelete(role, at)
		}
	}
}
