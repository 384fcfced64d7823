package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A goal is a ratio that a scenario's last leg is to reach.
type goal struct {
	metric metric
	// against begins the names of the legs to compare with, of which the best counts.
	against string
	ratio   float64
	// atMost is true if less is better.
	atMost bool
}

// A verdict is a goal and what was measured.
type verdict struct {
	goal
	scenario, peer      string
	median, least, most float64
}

// judge returns nothing if the legs that the goal compares have not both been measured.
func (g goal) judge(scenario string, results []result) (verdict, bool) {
	subject := results[len(results)-1]
	peers := slices.DeleteFunc(slices.Clone(results[:len(results)-1]), func(r result) bool {
		return !strings.HasPrefix(r.leg, g.against) || len(subject.dividedBy(r).values(g.metric)) == 0
	})
	if len(peers) == 0 {
		return verdict{}, false
	}
	slices.SortFunc(peers, func(a, b result) int {
		return cmp.Compare(quantile(a.values(g.metric), 0.5), quantile(b.values(g.metric), 0.5))
	})
	best := peers[len(peers)-1]
	if g.atMost {
		best = peers[0]
	}
	ratios := subject.dividedBy(best).values(g.metric)
	return verdict{g, scenario, best.leg, quantile(ratios, 0.5), slices.Min(ratios), slices.Max(ratios)}, true
}

func (v verdict) met() bool {
	if v.atMost {
		return v.median <= v.ratio
	}
	return v.median >= v.ratio
}

func (v verdict) String() string {
	outcome, bound := "missed", "at least"
	if v.met() {
		outcome = "met"
	}
	if v.atMost {
		bound = "at most"
	}
	return fmt.Sprintf("%s %.2f times that of %s; the goal of %s %v is %s", v.metric, v.median, v.peer, bound, v.ratio, outcome)
}
