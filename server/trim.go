package server

import (
	"context"
	"runtime/debug"
	"time"
)

const (
	// trimAbove is the number of clients from which what they leave behind is worth returning.
	trimAbove = 200
	// trimInterval is the least time between two returns.
	trimInterval = 10 * time.Second
)

// trim returns memory to the system when many clients have fallen silent, until ctx ends.
// Go's collector would keep as much again as they need, and their grown stacks, for minutes.
func (r *registry) trim(ctx context.Context) {
	var before, trimmedAt uint64
	for wait := time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		var activity uint64
		clients := r.all()
		for _, entry := range clients {
			activity += 1 + entry.client.phase.Load()
		}
		if wait = time.Second; activity == before && activity != trimmedAt && len(clients) >= trimAbove {
			debug.FreeOSMemory()
			debug.FreeOSMemory() // each halves the stacks
			wait, trimmedAt = trimInterval, activity
		}
		before = activity
	}
}
