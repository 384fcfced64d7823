package server

import (
	"context"
	"runtime/debug"
	"time"
)

const (
	// minClientsToFree is the fewest idle clients whose garbage is worth a forced collection.
	minClientsToFree = 200
	// freeInterval is the least time between two forced collections.
	freeInterval = 10 * time.Second
)

// freeMemoryWhenIdle returns memory to the system whenever many clients have all been idle for a second, until ctx ends.
// Otherwise the runtime would keep twice the live heap, and the goroutines' grown stacks, for minutes.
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
			debug.FreeOSMemory() // each collection can halve a stack only once
			wait, freedAt = freeInterval, activity
		}
		before = activity
	}
}
