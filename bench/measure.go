package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
)

// A scenario is one kind of work. Its first leg is the baseline, and its last is the subject.
type scenario struct {
	name, title string
	data        *dataset
	wal         walMode
	tasks       []task
	legs        []leg
	goal        goal
	// warmUp is the length of each leg's first run in seconds, if it needs more than two.
	warmUp int
}

// A task is a part of a scenario that is measured, and may fail, apart from the others.
type task struct {
	name string // empty if the scenario is this task alone
	work workload
}

func single(work workload) []task { return []task{{work: work}} }

// A leg is a way to serve a dataset.
type leg struct {
	name string
	open func(*rig, context.Context, *dataset) (*endpoint, error)
}

// A workload makes one timed run. One that has a natural end ignores seconds.
type workload func(ctx context.Context, e *endpoint, seconds int) (sample, error)

// A metric is a column of the report, named with its unit.
type metric string

// A sample is what one run measured.
type sample map[metric]float64

// A result is one leg's samples, by round. A leg that failed has none.
type result struct {
	leg     string
	samples []sample
	err     error
}

// An outcome is one task's results, by leg.
type outcome struct {
	task    string
	results []result
}

func (s scenario) nameOf(l leg) string { return s.name + "/" + l.name }

// choose keeps the legs whose names match only and not skip, and the scenarios that have any.
func choose(all []scenario, only, skip *regexp.Regexp) []scenario {
	var chosen []scenario
	for _, s := range all {
		leftOut := func(l leg) bool { return !only.MatchString(s.nameOf(l)) || skip.MatchString(s.nameOf(l)) }
		if leftOut(s.legs[len(s.legs)-1]) {
			s.goal = goal{} // it is the subject's, and no other leg's
		}
		s.legs = slices.DeleteFunc(slices.Clone(s.legs), leftOut)
		if len(s.legs) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

// measure runs every task on every leg. It leaves the legs' peers running.
func (s scenario) measure(ctx context.Context, r *rig, rounds, seconds int) []outcome {
	endpoints := make([]*endpoint, len(s.legs))
	opened := make([]result, len(s.legs))
	for i, l := range s.legs {
		opened[i].leg = l.name
		e, err := l.open(r, ctx, s.data)
		if err != nil {
			opened[i].err = fmt.Errorf("preparing: %w", err)
			continue
		}
		defer e.disconnect(ctx)
		e.reference = func(ctx context.Context) (*endpoint, error) { return r.direct(ctx, s.data) }
		endpoints[i] = e
	}

	outcomes := make([]outcome, len(s.tasks))
	for i, t := range s.tasks {
		outcomes[i] = outcome{t.name, slices.Clone(opened)}
		t.work.interleave(ctx, endpoints, outcomes[i].results, max(s.warmUp, 2), rounds, seconds)
	}
	return outcomes
}

// interleave warms each endpoint up, and then adds a sample to its result in each round until it fails.
func (work workload) interleave(ctx context.Context, endpoints []*endpoint, results []result, warmUp, rounds, seconds int) {
	for i, e := range endpoints {
		if results[i].err == nil {
			_, results[i].err = work(ctx, e, warmUp)
		}
	}
	for round := range rounds {
		for turn := range endpoints {
			i := (round + turn) % len(endpoints) // each leg gets to go first
			r := &results[i]
			if r.err != nil {
				continue
			}
			if measured, err := work(ctx, endpoints[i], seconds); err != nil {
				r.samples, r.err = nil, err
			} else {
				r.samples = append(r.samples, measured)
			}
		}
	}
}
