package pool

import "time"

// Usage is the state of one group at one moment.
type Usage struct {
	Key
	// InUse counts those beyond Size too: overdrafts, and connections that a session has pinned.
	Size, InUse, Idle, Waiting int
}

// Usage returns the state of each group.
func (p *Pool) Usage() []Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := map[*Group]int{}
	for c := range p.open {
		open[c.group]++
	}
	usage := make([]Usage, 0, len(p.groups))
	for key, g := range p.allGroups {
		g.mu.Lock()
		usage = append(usage, Usage{
			Key: key, Size: p.limits.Size, InUse: max(open[g]-len(g.idle), 0), Idle: len(g.idle), Waiting: int(g.waiting.Load()),
		})
		g.mu.Unlock()
	}
	return usage
}

// Waited returns how many waits for a free connection have ended, and how long they took together.
func (p *Pool) Waited() (int64, time.Duration) { return p.waits.Load(), time.Duration(p.waited.Load()) }

// countWait counts a wait until the function that it returns is called.
func (g *Group) countWait() (ended func()) {
	began := time.Now()
	g.waiting.Add(1)
	return func() {
		g.waiting.Add(-1)
		g.pool.waits.Add(1)
		g.pool.waited.Add(int64(time.Since(began)))
	}
}
