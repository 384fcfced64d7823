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
	tallies [plans]tally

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
		for plan := range shape.tallies {
			total += shape.tallies[plan].time.Load()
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
			if shape.tallies[plan].calls.Load() > 0 {
				costs = append(costs, shape.cost(plan))
			}
		}
	}
	slices.SortFunc(costs, func(a, b Cost) int { return cmp.Compare(b.Time, a.Time) })
	return costs
}

func (s *Shape) cost(plan Plan) Cost {
	t := &s.tallies[plan]
	cost := Cost{
		Role: s.role, ID: s.id, Statement: s.text, Plan: plan,
		Calls: t.calls.Load(), Errors: t.errors.Load(), Rows: t.rows.Load(),
		Time: time.Duration(t.time.Load()), MaxTime: time.Duration(t.maxTime.Load()),
		GatheredRows: t.gatheredRows.Load(), GatheredBytes: t.gatheredBytes.Load(),
		Since: wallTime(s.since), LastRun: wallTime(max(s.since, t.lastRun.Load())),
	}
	if tables := s.gathers.Load(); tables != nil && plan == Gather {
		cost.GatheredTables = *tables
	}
	return cost
}
