package commit

import (
	"maps"
	"sync"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Counts is what one router has done and seen of two-phase commits.
type Counts struct {
	// Committed, RolledBack and Unknown count its own, by what the client was told.
	Committed, RolledBack, Unknown uint64
	// Recovered counts the overdue prepared transactions, of any router, that it has finished.
	Recovered uint64
	// InDoubt holds how many overdue prepared transactions each target had when it last answered.
	InDoubt map[mapping.Database]int
}

// counters is safe for concurrent use.
type counters struct {
	mu  sync.Mutex
	now Counts
}

// Counts returns the counts so far.
func (c *Coordinator) Counts() Counts {
	c.counters.mu.Lock()
	defer c.counters.mu.Unlock()
	counts := c.counters.now
	counts.InDoubt = maps.Clone(counts.InDoubt)
	return counts
}

func (c *counters) addOutcome(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.now.Committed++
	case sqlerr.From(err).Code == pgerrcode.TransactionResolutionUnknown:
		c.now.Unknown++
	default:
		c.now.RolledBack++
	}
}

func (c *counters) addRecovered() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now.Recovered++
}

func (c *counters) setInDoubt(db mapping.Database, found []prepared) {
	overdue := 0
	for _, p := range found {
		if p.Overdue {
			overdue++
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.now.InDoubt == nil {
		c.now.InDoubt = map[mapping.Database]int{}
	}
	c.now.InDoubt[db] = overdue
}
