package deadlock

import (
	"cmp"
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
)

// A Process is a server's process that serves one database.
type Process struct {
	Database mapping.Database
	PID      uint32
}

// A wait is one process's wait for a lock.
type wait struct {
	Since    int64 // by the server's clock, which also tells it from the process's other waits
	Blockers []uint32
}

// A crossWait leads from one database to another: while its wait lasts, the transaction's other processes keep their locks.
type crossWait struct {
	Waiter Process
	Since  int64
	Others []Process
}

// compare orders waits alike on every router.
func (c crossWait) compare(other crossWait) int {
	return cmp.Or(cmp.Compare(c.Since, other.Since), cmp.Compare(c.Waiter.Database, other.Waiter.Database),
		cmp.Compare(c.Waiter.PID, other.Waiter.PID))
}

// A graph holds the waits of all databases.
type graph map[Process]wait

func (g graph) has(c crossWait) bool { return g[c.Waiter].Since == c.Since }

// lasting returns the waits that a later graph has too. They all held at one moment, though each graph was read piecemeal.
func (g graph) lasting(later graph) graph {
	both := graph{}
	for p, w := range g {
		if again := later[p]; again.Since == w.Since {
			gone := func(pid uint32) bool { return !slices.Contains(again.Blockers, pid) }
			both[p] = wait{Since: w.Since, Blockers: slices.DeleteFunc(slices.Clone(w.Blockers), gone)}
		}
	}
	return both
}

// closesCycle reports whether last is the latest crossWait on some cycle. Each cycle across databases has exactly one such.
func (g graph) closesCycle(last crossWait, all []crossWait) bool {
	if !g.has(last) {
		return false
	}
	leadsTo := map[Process][]Process{}
	for _, c := range all {
		// A statement may wait in several databases at once, and does not thereby wait for itself.
		if g.has(c) && c.compare(last) < 0 && !slices.Contains(last.Others, c.Waiter) {
			for _, p := range c.Others {
				leadsTo[p] = append(leadsTo[p], c.Waiter)
			}
		}
	}
	seen := map[Process]bool{}
	for due := []Process{last.Waiter}; len(due) > 0; due = due[1:] {
		p := due[0]
		if slices.Contains(last.Others, p) {
			return true
		}
		if seen[p] {
			continue
		}
		seen[p] = true
		due = append(due, leadsTo[p]...)
		for _, pid := range g[p].Blockers {
			due = append(due, Process{p.Database, pid})
		}
	}
	return false
}
