package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/quote"
)

var (
	soakTime    = flag.Duration("soak.time", 6*time.Second, "how long the soak lasts")
	soakClients = flag.Int("soak.clients", 50, "how many clients the soak has")
)

// soakWarmUp is how long caches and pools take to fill. Only a soak of twice that can show a trend.
const soakWarmUp = 30 * time.Second

func TestSoak(t *testing.T) {
	c := routertest.StartCluster(t, "soak", 2, fixtures.Options{})
	standby, router := pgtest.Standby(t, c.Targets[0].Server, nil), startRouterProcess(t, c)
	pgtest.Must(t, errors.Join(c.Accept(t.Context(), "public"), c.AddTargets(t.Context(), router.url),
		fixtures.Exec(t.Context(), router.url, "CALL shunt.enable_routing()", fmt.Sprintf(soakSchema, *soakClients, soakFacts),
			"CALL shunt.add_replica('t1', "+quote.Literal(standby.URL("soak"))+"); CALL shunt.enable_read_only_offload('offloaded')")))
	before := router.usage(t)

	s := &soak{T: t, url: router.url, outcomes: map[string]int{}}
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	defer stop()
	var all sync.WaitGroup
	for id := range *soakClients {
		all.Go(func() {
			(&soaker{soak: s, id: id, Rand: rand.New(rand.NewPCG(1, uint64(id))), possible: []int{0}}).run(ctx)
		})
	}
	restarts := 0
	all.Go(func() {
		servers := []*fixtures.Server{c.Targets[0].Server, c.Targets[1].Server, standby}
		for ; rest(ctx, min(*soakTime/4, 10*time.Second)); restarts++ {
			if server := servers[restarts%len(servers)]; errors.Join(server.Stop(), server.Resume(t.Context())) != nil {
				t.Error("a server did not restart")
			}
		}
	})
	var samples []usage
	for began := time.Now(); rest(ctx, min(*soakTime/30, 5*time.Second)); {
		if u := router.usage(t); time.Since(began) > soakWarmUp {
			samples = append(samples, u)
		}
	}
	all.Wait()
	t.Logf("%d restarts; answers and errors: %v", restarts, s.outcomes)
	if s.outcomes["right"] < *soakClients {
		t.Error("hardly anything succeeded")
	}
	housekeeping := 8 // the connections for commits, which linger for longer than a short soak waits
	if *soakTime >= 2*soakWarmUp {
		requireFlat(t, samples)
		housekeeping = 0
	}

	conn := pgtest.Connect(t, router.url)
	awaitService(t, conn, "SELECT count(*) FROM accounts")
	pgtest.Want(t, conn, "SELECT sum(balance) FROM accounts", "0")
	pgtest.Must(t, conn.Close(t.Context()))
	var after usage
	defer func() { t.Logf("before: %+v; after: %+v", before, after) }()
	pgtest.Within(t, 45*time.Second, "the router has let go of all that its clients needed", func() bool {
		time.Sleep(200 * time.Millisecond)
		after = router.usage(t)
		return after.Goroutines <= before.Goroutines+2 && after.Descriptors <= before.Descriptors+housekeeping
	})
}

// rest reports whether a time passes before ctx ends.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// requireFlat compares the medians of the first and the last third.
func requireFlat(t *testing.T, samples []usage) {
	third := len(samples) / 3
	for name, measure := range map[string]func(usage) int{
		"heap": func(u usage) int { return u.Heap }, "resident memory": func(u usage) int { return u.Resident },
		"goroutines": func(u usage) int { return u.Goroutines }, "descriptors": func(u usage) int { return u.Descriptors },
	} {
		median := func(part []usage) int {
			return measure(slices.SortedFunc(slices.Values(part), func(a, b usage) int { return measure(a) - measure(b) })[third/2])
		}
		first, last := median(samples[:third]), median(samples[len(samples)-third:])
		if t.Logf("%s: %d, then %d", name, first, last); last > first+first/6 {
			t.Errorf("%s grew by more than a sixth", name)
		}
	}
}
