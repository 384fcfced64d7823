package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

var (
	soakTime    = flag.Duration("soak.time", 6*time.Second, "how long the soak lasts")
	soakClients = flag.Int("soak.clients", 50, "how many clients the soak has")
)

const (
	// soakWarmUp is how long caches and pools take to fill. Only a soak of twice that can show a trend.
	soakWarmUp = 30 * time.Second
	// recoveryTime is how long after a server is back the router may still be without it.
	recoveryTime = 5 * time.Second
)

// A soak is many clients of one router, and the record of what they were told.
type soak struct {
	*testing.T
	url string

	mu sync.Mutex
	// outages counts the restarts that have begun, and recovered those whose recoveryTime has passed.
	outages, recovered int
	outcomes           map[string]int       // by SQLSTATE, or "right"
	lastRight          map[string]time.Time // by job

	// The updates of the copied table that were acknowledged, and that may have committed; the reads that the standby served.
	uses, usesInDoubt, offloaded atomic.Int64
}

// TestSoak runs soakJobs while the two targets and a standby crash in turn.
func TestSoak(t *testing.T) {
	c := routertest.StartCluster(t, "soak", 2, fixtures.Options{})
	standby := pgtest.Standby(t, c.Targets[0].Server, map[string]string{"cluster_name": "standby"})
	router := startRouterProcess(t, c)
	pgtest.Must(t, c.EnableRouting(t.Context(), router.url))
	pgtest.Must(t, fixtures.Exec(t.Context(), router.url, fmt.Sprintf(soakSchema, *soakClients, soakFacts),
		addReplica("t1", standby.URL("soak"), 1)+"CALL shunt.enable_read_only_offload('offloaded')"))
	unused := router.usage(t)

	s := &soak{T: t, url: router.url, outcomes: map[string]int{}, lastRight: map[string]time.Time{}}
	clients := make([]*soakClient, *soakClients)
	for id := range clients {
		clients[id] = newSoakClient(s, id)
	}
	for _, job := range soakJobs { // so that even a short soak has seen each one succeed
		pgtest.Must(t, clients[0].do(job))
	}

	samples := s.run(clients, router, c.Targets[0].Server, c.Targets[1].Server, standby)
	t.Logf("%d restarts; %d reads on the standby; answers and errors: %v", s.outages, s.offloaded.Load(), s.outcomes)
	if s.outages == 0 || s.outcomes["right"] == 0 {
		t.Error("no server restarted, or nothing succeeded")
	}
	lingering := 8 // the connections for commits, which stay open for longer than a short soak waits
	if *soakTime >= 2*soakWarmUp {
		s.requireSteadyService()
		requireFlat(t, samples)
		lingering = 0
	}
	s.checkRows(c, clients)

	var idle usage
	defer func() { t.Logf("before: %+v; after: %+v", unused, idle) }()
	pgtest.Eventually(t, "the router has let go of all that its clients needed", func() bool {
		time.Sleep(200 * time.Millisecond) // each look costs the router a garbage collection
		idle = router.usage(t)
		return idle.Goroutines <= unused.Goroutines+2 && idle.Descriptors <= unused.Descriptors+lingering
	})
}

// run lasts for soakTime, and returns what the router held from time to time after the warm-up.
func (s *soak) run(clients []*soakClient, router *routerProcess, servers ...*fixtures.Server) (samples []usage) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(s.Context(), *soakTime)
	defer stop()
	for _, client := range clients {
		running.Go(func() { client.run(ctx) })
	}
	running.Go(func() { s.restartInTurn(ctx, servers) })
	for began := time.Now(); sleep(ctx, min(*soakTime/30, 5*time.Second)) && !s.Failed(); {
		if u := router.usage(s.T); time.Since(began) > soakWarmUp {
			samples = append(samples, u)
		}
	}
	return samples
}

func (s *soak) restartInTurn(ctx context.Context, servers []*fixtures.Server) {
	count := func(n *int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		*n++
	}
	for i := 0; sleep(ctx, min(*soakTime/4, 2*recoveryTime)); i++ {
		count(&s.outages)
		server := servers[i%len(servers)]
		if err := errors.Join(server.Stop(), server.Resume(s.Context())); err != nil {
			s.Error(err)
			return
		}
		time.AfterFunc(recoveryTime, func() { count(&s.recovered) })
	}
}

// sleep reports whether a time passes before ctx ends.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// judge runs a job and counts its outcome. It allows a lost connection to a database only if the job met an outage,
// and otherwise only the errors that tell a client to repeat its transaction.
func (s *soak) judge(job string, run func() error) {
	s.mu.Lock()
	recoveredBefore := s.recovered
	s.mu.Unlock()

	err := run()

	s.mu.Lock()
	defer s.mu.Unlock()
	metOutage := s.outages > recoveredBefore
	switch code := pgtest.Code(err); {
	case err == nil:
		s.outcomes["right"]++
		s.lastRight[job] = time.Now()
	case pgerrcode.IsConnectionException(code) && metOutage, pgerrcode.IsTransactionRollback(code):
		s.outcomes[code]++
	default:
		s.Errorf("%s: %v", job, err)
	}
}

// requireSteadyService rules out a soak that gave no wrong answer because it gave few answers.
func (s *soak) requireSteadyService() {
	for _, job := range soakJobs {
		if time.Since(s.lastRight[job.name]) > *soakTime/3 {
			s.Errorf("%s never succeeded in the last third", job.name)
		}
	}
	total := 0
	for _, count := range s.outcomes {
		total += count
	}
	if s.outcomes["right"] < total*3/4 {
		s.Error("more than a quarter of the jobs failed")
	}
	if s.offloaded.Load() == 0 {
		s.Error("the standby served nothing")
	}
}

// requireFlat compares the medians of the first and the last third of the samples.
func requireFlat(t *testing.T, samples []usage) {
	third := len(samples) / 3
	if third == 0 {
		t.Fatal("there are too few samples")
	}
	median := func(part []usage, measure func(usage) int) int {
		values := make([]int, len(part))
		for i, u := range part {
			values[i] = measure(u)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	descriptors := func(u usage) int { return u.Descriptors }
	for name, measure := range map[string]func(usage) int{
		"heap":            func(u usage) int { return u.Heap },
		"resident memory": func(u usage) int { return u.Resident },
		"goroutines":      func(u usage) int { return u.Goroutines },
		"descriptors":     descriptors,
	} {
		first, last := median(samples[:third], measure), median(samples[len(samples)-third:], measure)
		t.Logf("%s: %d, then %d", name, first, last)
		if last > first+first/6 {
			t.Errorf("%s grew by more than a sixth", name)
		}
	}
	if open := median(samples, descriptors); open < *soakClients*9/10 {
		t.Errorf("the router had %d descriptors, so its clients were not all connected at once", open)
	}
}

// checkRows requires the databases to hold what the clients were told, and nothing that is unfinished.
func (s *soak) checkRows(c *cluster.Cluster, clients []*soakClient) {
	for _, db := range c.Databases() {
		pgtest.Await(s, pgtest.Connect(s, db.URL), countPrepared, "0")
	}
	conn := pgtest.Connect(s, s.url)
	defer conn.Close(s.Context())
	awaitService(s.T, conn, "SELECT count(*) FROM accounts")
	pgtest.Want(s, conn, "SELECT sum(balance) FROM accounts", fmt.Sprint(soakCapital))
	least := s.uses.Load()
	pgtest.Want(s, conn, fmt.Sprintf("SELECT sum(uses) BETWEEN %d AND %d FROM kinds", least, least+s.usesInDoubt.Load()), "t")
	counters := pgtest.Rows(s, conn, "SELECT n FROM counters ORDER BY id")
	for id, client := range clients {
		if err := client.sawCounter(counters[id]); err != nil {
			s.Error(err)
		}
	}
	requireTidy(s.T, c)
}
