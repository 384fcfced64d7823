package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// A scenario is one kind of work. The report compares its last leg with each of the others.
type scenario struct {
	name, title string
	data        *dataset
	work        workload
	legs        []leg
}

// A leg is a way to serve a dataset.
type leg struct {
	name string
	open func(*rig, context.Context, *dataset) (endpoint, error)
}

// An endpoint is where a workload connects.
type endpoint struct {
	urls []string // several only if each holds a part of the data
	peer *peer    // the process that listens there, unless it is PostgreSQL
}

// A workload makes one timed run. One that has a natural end ignores seconds.
type workload func(ctx context.Context, e endpoint, seconds int) (sample, error)

// A metric is a column of the report, named with its unit.
type metric string

// A sample is what one run measured.
type sample map[metric]float64

// A result is one leg's samples, by round.
type result struct {
	leg     string
	samples []sample
}

func (s scenario) nameOf(l leg) string { return s.name + "/" + l.name }

// choose keeps the legs whose names match, and the scenarios that have any.
func choose(all []scenario, filter *regexp.Regexp) []scenario {
	var chosen []scenario
	for _, s := range all {
		s.legs = slices.DeleteFunc(slices.Clone(s.legs), func(l leg) bool { return !filter.MatchString(s.nameOf(l)) })
		if len(s.legs) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

// measure starts the scenario's peers afresh, so that their memory reflects its work alone.
func (s scenario) measure(ctx context.Context, r *rig, rounds, seconds int) (_ []result, err error) {
	const warmUpSeconds = 1
	defer func() { err = errors.Join(err, r.stopPeers()) }()

	endpoints := make([]endpoint, len(s.legs))
	results := make([]result, len(s.legs))
	for i, l := range s.legs {
		results[i].leg = l.name
		if endpoints[i], err = l.open(r, ctx, s.data); err != nil {
			return nil, fmt.Errorf("preparing %s: %w", s.nameOf(l), err)
		}
		if _, err := s.work(ctx, endpoints[i], warmUpSeconds); err != nil {
			return nil, fmt.Errorf("warming up %s: %w", s.nameOf(l), err)
		}
	}
	for round := range rounds {
		for turn := range s.legs {
			i := (round + turn) % len(s.legs) // each leg gets to go first
			measured, err := s.work(ctx, endpoints[i], seconds)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.nameOf(s.legs[i]), err)
			}
			results[i].samples = append(results[i].samples, measured)
		}
	}
	return results, nil
}
