package compiler

import "testing"

func TestABackoffSkipsSoManyExecutions(t *testing.T) {
	var b Backoff
	for _, executions := range []int32{0, 1, 3} {
		b.Skip(executions)
		for i := range executions + 2 {
			if allowed := b.Allow(); allowed != (i >= executions) {
				t.Errorf("execution %d after Skip(%d): allowed is %t", i, executions, allowed)
			}
		}
	}
}

func TestHotCounter(t *testing.T) {
	const firstEpoch = 1000
	for _, test := range []struct {
		name string
		runs []int // in each epoch
		hot  bool  // at the last run
	}{
		{name: "too few", runs: []int{hotRuns - 1}},
		{name: "enough", runs: []int{hotRuns}, hot: true},
		{name: "epochs do not add up", runs: []int{hotRuns - 1, hotRuns - 1}},
		{name: "it stays hot for the next epoch", runs: []int{hotRuns, 1}, hot: true},
		{name: "and no longer", runs: []int{hotRuns, 1, 1}},
		{name: "unless it ran often then too", runs: []int{hotRuns, hotRuns, 1}, hot: true},
	} {
		var counter HotCounter
		var hot bool
		for epoch, runs := range test.runs {
			for range runs {
				hot = counter.Count(firstEpoch + int64(epoch))
			}
		}
		if hot != test.hot {
			t.Errorf("%s: hot is %t", test.name, hot)
		}
	}
}
