package deadlock

import (
	"slices"
	"testing"

	"github.com/pgshunt/pgshunt/mapping"
)

// In these graphs, a transaction has the same process id in every database.
func TestEachCycleHasOneVictim(t *testing.T) {
	type edge struct {
		db           mapping.Database
		waiter, held uint32
	}
	for name, c := range map[string]struct {
		waits   []edge // from the earliest to the latest
		victims []uint32
	}{
		"a chain":                  {[]edge{{1, 1, 2}, {2, 2, 3}}, nil},
		"within one database":      {[]edge{{1, 1, 2}, {1, 2, 1}}, nil},
		"one wait in two places":   {[]edge{{1, 2, 1}, {2, 2, 1}}, nil},
		"a queue in two places":    {[]edge{{1, 2, 1}, {2, 2, 1}, {2, 3, 2}, {1, 3, 2}, {1, 4, 3}, {2, 4, 3}}, nil},
		"queues in opposite order": {[]edge{{1, 2, 1}, {2, 3, 1}, {2, 2, 3}, {1, 3, 2}}, []uint32{3}},
		"a holder that then waits": {[]edge{{1, 2, 1}, {2, 2, 1}, {3, 1, 2}}, []uint32{1}},
		"over two databases":       {[]edge{{1, 1, 2}, {2, 2, 1}}, []uint32{2}},
		"over three":               {[]edge{{1, 1, 2}, {3, 3, 1}, {2, 2, 3}}, []uint32{2}},
		"with a later bystander":   {[]edge{{1, 1, 2}, {2, 2, 1}, {1, 3, 1}}, []uint32{2}},
		"through a local wait":     {[]edge{{1, 1, 3}, {2, 2, 1}, {1, 3, 2}}, []uint32{2}},
		"two cycles, two victims":  {[]edge{{1, 1, 2}, {2, 2, 1}, {1, 3, 4}, {2, 4, 3}}, []uint32{2, 4}},
	} {
		waits, all := graph{}, []crossWait{}
		for i, e := range c.waits {
			waiter, since := Process{e.db, e.waiter}, int64(i+1)
			everywhere := []Process{{1, e.waiter}, {2, e.waiter}, {3, e.waiter}}
			waits[waiter] = wait{since, []uint32{e.held}}
			all = append(all, crossWait{waiter, since, slices.DeleteFunc(everywhere, func(p Process) bool { return p == waiter })})
		}
		var victims []uint32
		for _, each := range all {
			if waits.closesCycle(each, all) {
				victims = append(victims, each.Waiter.PID)
			}
		}
		if !slices.Equal(victims, c.victims) {
			t.Errorf("%s: the victims are %v, want %v", name, victims, c.victims)
		}
	}
}

func TestAWaitThatEndedMakesNoCycle(t *testing.T) {
	first, second := Process{1, 1}, Process{2, 2}
	all := []crossWait{{first, 1, []Process{{2, 1}}}, {second, 2, []Process{{1, 2}}}}
	earlier := graph{first: {1, []uint32{2}}, second: {2, []uint32{1}}}
	later := graph{first: {3, []uint32{2}}, second: earlier[second]}
	if !earlier.lasting(earlier).closesCycle(all[1], all) || earlier.lasting(later).closesCycle(all[1], all) {
		t.Error("only waits that both readings have may close a cycle")
	}
}
