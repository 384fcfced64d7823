package stats

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxShapes bounds the shapes that are kept. The cheapest tenth makes room for more.
	maxShapes = 5000
	// maxText bounds the bytes kept of a shape's text.
	maxText = 2 << 10
)

// An entry holds the counters of one shape: one role's statements that have the same redacted text.
type entry struct {
	shapeKey
	text    string
	since   instant
	dropped atomic.Bool
	// gatheredTables holds the tables whose rows were last gathered.
	gatheredTables atomic.Pointer[[]string]
	byPlan         [plans]atomic.Pointer[[stripes]counters] // nil until it has run by the plan

	// recentTime is the time that it has taken, halved at each eviction. timeAtEviction is its total at the last one.
	recentTime, timeAtEviction int64
}

type shapeKey struct {
	role string
	id   int64
}

// counters fills one cache line.
type counters struct {
	calls, errors, rows         atomic.Int64
	time, maxTime               atomic.Int64
	gatheredRows, gatheredBytes atomic.Int64
	lastRun                     atomic.Int64 // an instant, to within a second
}

func (s *entry) counters(plan Plan, stripe uint8) *counters {
	if s.byPlan[plan].Load() == nil {
		s.byPlan[plan].CompareAndSwap(nil, new([stripes]counters))
	}
	return &s.byPlan[plan].Load()[stripe]
}

type shapes struct {
	mu    sync.Mutex
	known map[shapeKey]*entry
}

func (s *shapes) find(role, text string) *entry {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	key := shapeKey{role, int64(hash.Sum64())}
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + " ..."
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[key] == nil {
		if len(s.known) >= maxShapes {
			s.evict()
		}
		s.known[key] = &entry{shapeKey: key, text: text, since: now()}
	}
	return s.known[key]
}

// evict drops the shapes that have lately cost least.
func (s *shapes) evict() {
	all := slices.Collect(maps.Values(s.known))
	for _, shape := range all {
		var total int64
		for plan := range plans {
			total += int64(shape.sum(plan).Time)
		}
		shape.recentTime = shape.recentTime/2 + total - shape.timeAtEviction
		shape.timeAtEviction = total
	}
	slices.SortFunc(all, func(a, b *entry) int { return cmp.Compare(a.recentTime, b.recentTime) })
	for _, shape := range all[:len(all)/10] {
		shape.dropped.Store(true)
		delete(s.known, shape.shapeKey)
	}
}

// Reset forgets the costs so far. A statement that is running meanwhile may not be counted.
func (r *Recorder) Reset() {
	r.shapes.mu.Lock()
	defer r.shapes.mu.Unlock()
	for _, shape := range r.shapes.known {
		shape.dropped.Store(true)
	}
	clear(r.shapes.known)
}

// A Cost is what the statements of one shape have cost under one kind of plan.
type Cost struct {
	// Role is empty for statements on the transaction or the settings, which are counted for all roles together.
	Role           string
	ID             int64
	Statement      string
	Plan           Plan
	Calls, Errors  int64
	Time, MaxTime  time.Duration
	Rows           int64
	GatheredRows   int64
	GatheredBytes  int64
	GatheredTables []string
	Since, LastRun time.Time
}

// Costs returns the costs so far, the highest first.
func (r *Recorder) Costs() (costs []Cost) {
	r.shapes.mu.Lock()
	all := slices.Collect(maps.Values(r.shapes.known))
	r.shapes.mu.Unlock()
	for _, shape := range all {
		for plan := range plans {
			if cost := shape.sum(plan); cost.Calls > 0 {
				costs = append(costs, cost)
			}
		}
	}
	slices.SortFunc(costs, func(a, b Cost) int { return cmp.Compare(b.Time, a.Time) })
	return costs
}

func (s *entry) sum(plan Plan) Cost {
	byPlan := s.byPlan[plan].Load()
	if byPlan == nil {
		return Cost{}
	}
	c := Cost{Role: s.role, ID: s.id, Statement: s.text, Plan: plan, Since: wallTime(s.since)}
	lastRun := s.since
	for i := range byPlan {
		t := &byPlan[i]
		c.Calls += t.calls.Load()
		c.Errors += t.errors.Load()
		c.Rows += t.rows.Load()
		c.GatheredRows += t.gatheredRows.Load()
		c.GatheredBytes += t.gatheredBytes.Load()
		c.MaxTime = max(c.MaxTime, time.Duration(t.maxTime.Load()))
		c.Time += time.Duration(t.time.Load())
		lastRun = max(lastRun, t.lastRun.Load())
	}
	c.LastRun = wallTime(lastRun)
	if tables := s.gatheredTables.Load(); tables != nil && plan == Gather {
		c.GatheredTables = *tables
	}
	return c
}
