package main

import (
	"regexp"
	"testing"
)

func TestAGoalIsJudgedAgainstTheBestPeerAndOnlyForTheSubject(t *testing.T) {
	all := []scenario{{name: "s", legs: []leg{{name: "pool-4"}, {name: "pool-20"}, {name: "pgshunt"}}, goal: faster("pool", 2)}}
	rates := map[string]float64{"pool-4": 200, "pool-20": 100, "pgshunt": 300}
	for skip, want := range map[string]string{
		"^$":      "tps 1.50 times that of pool-4; the goal of at least 2 is missed",
		"pool-4":  "tps 3.00 times that of pool-20; the goal of at least 2 is met",
		"pool":    "",
		"pgshunt": "",
	} {
		s := choose(all, regexp.MustCompile(""), regexp.MustCompile(skip))[0]
		var results []result
		for _, l := range s.legs {
			results = append(results, result{leg: l.name, samples: []sample{{throughput: rates[l.name]}}})
		}
		got := ""
		if v, ok := s.goal.judge(s.name, results); ok {
			got = v.String()
		}
		if got != want {
			t.Errorf("without %s: got %q, want %q", skip, got, want)
		}
	}
}
