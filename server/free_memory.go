package server

import (
	"context"
	"runtime/debug"
	"time"
)

const (
	// minClientsToFree is the number of clients from which what they leave behind is worth returning.
	minClientsToFree = 200
	// freeInterval is the least time between two returns.
	freeInterval = 10 * time.Second
)

// freeMemoryWhenIdle returns memory to the system when many clients have fallen silent, until ctx ends.
// Go's collector would keep as much again as they need, and their grown stacks, for minutes.
func (r *registry) freeMemoryWhenIdle(ctx context.Context) {
	var before, freedAt uint64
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
		wait = time.Second
		if activity == before && activity != freedAt && len(clients) >= minClientsToFree {
			debug.FreeOSMemory()
			debug.FreeOSMemory() // each halves the stacks
			wait, freedAt = freeInterval, activity
		}
		before = activity
	}
}
