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
	// MaxShapes bounds the shapes that are kept. The cheapest tenth makes room for more.
	MaxShapes = 5000
	// maxText bounds the bytes kept of a shape's text.
	maxText = 2 << 10
)

// A Shape stands for one role's statements that have the same redacted text.
type Shape struct {
	shapeKey
	text    string
	since   instant
	dropped atomic.Bool
	// gathers holds the tables whose rows were last gathered.
	gathers atomic.Pointer[[]string]
	tallies [plans]atomic.Pointer[[stripes]tally] // nil until it has run by the plan

	// weight is the time that it has taken, halved at each sweep, and weighed is how much time that accounts for.
	weight, weighed int64
}

type shapeKey struct {
	role string
	id   int64
}

// A tally fills one cache line.
type tally struct {
	calls, errors, rows         atomic.Int64
	time, maxTime               atomic.Int64
	gatheredRows, gatheredBytes atomic.Int64
	lastRun                     atomic.Int64 // an instant, to within a second
}

func (s *Shape) tally(plan Plan, stripe uint8) *tally {
	if s.tallies[plan].Load() == nil {
		s.tallies[plan].CompareAndSwap(nil, new([stripes]tally))
	}
	return &s.tallies[plan].Load()[stripe]
}

type shapes struct {
	mu    sync.Mutex
	known map[shapeKey]*Shape
}

func (s *shapes) find(role, text string) *Shape {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	key := shapeKey{role, int64(hash.Sum64())}
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + " ..."
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[key] == nil {
		if len(s.known) >= MaxShapes {
			s.sweep()
		}
		s.known[key] = &Shape{shapeKey: key, text: text, since: now()}
	}
	return s.known[key]
}

// sweep drops the shapes that have lately cost least.
func (s *shapes) sweep() {
	all := slices.Collect(maps.Values(s.known))
	for _, shape := range all {
		var total int64
		for plan := range plans {
			total += int64(shape.sum(plan).Time)
		}
		shape.weight, shape.weighed = shape.weight/2+total-shape.weighed, total
	}
	slices.SortFunc(all, func(a, b *Shape) int { return cmp.Compare(a.weight, b.weight) })
	for _, shape := range all[:len(all)/10] {
		shape.dropped.Store(true)
		delete(s.known, shape.shapeKey)
	}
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

func (s *Shape) sum(plan Plan) Cost {
	tallies := s.tallies[plan].Load()
	if tallies == nil {
		return Cost{}
	}
	c := Cost{Role: s.role, ID: s.id, Statement: s.text, Plan: plan, Since: wallTime(s.since)}
	lastRun := s.since
	for i := range tallies {
		t := &tallies[i]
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
	if tables := s.gathers.Load(); tables != nil && plan == Gather {
		c.GatheredTables = *tables
	}
	return c
}
