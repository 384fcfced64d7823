package commit

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

const (
	// maxRounds is how many rounds may overlap, so that one slow statement does not make the next ones wait.
	maxRounds = 4
	// closeGate also makes home open the gate by itself if the router hangs.
	closeGate = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '4s'; LOCK shunt.gate IN SHARE MODE"
	// closeTimeout outlasts a hung router's hold on the gate.
	closeTimeout = 10 * time.Second
	// helpAfter is how long a round waits for a decided commit's own router before it finishes the commit itself.
	helpAfter = 50 * time.Millisecond
	// roundTimeout is how long a statement waits for the rest of its round before it asks home about the gate by itself.
	roundTimeout = 2 * time.Millisecond
)

// A gatekeeper closes the gate for a router's statements, in rounds. Those that arrive together share one.
//
// The gate is a table lock at home. Statements share it with each other, and so do decisions; PostgreSQL's
// queue lets the two take turns, so neither starves.
type gatekeeper struct {
	*Coordinator
	asked   chan struct{}
	spare   chan *housekeepingConn                 // the connections to home that no round is using
	targets map[mapping.Database]*housekeepingConn // belongs to run

	mu   sync.Mutex
	next *round // asked for and not yet begun
}

func newGatekeeper(c *Coordinator, home *pgconn.Config) *gatekeeper {
	g := &gatekeeper{
		Coordinator: c,
		asked:       make(chan struct{}, 1),
		spare:       make(chan *housekeepingConn, maxRounds),
		targets:     map[mapping.Database]*housekeepingConn{},
	}
	for range maxRounds {
		g.spare <- &housekeepingConn{name: "home", config: home}
	}
	return g
}

// join waits until the gate is closed for some databases. Unless it fails, the caller is one of the round's members.
func (g *gatekeeper) join(ctx context.Context, dbs mapping.Set) (*round, error) {
	g.mu.Lock()
	if g.next == nil {
		g.next = &round{closed: make(chan struct{}), opened: make(chan struct{})}
		g.asked <- struct{}{}
	}
	r := g.next
	r.dbs = r.dbs.Union(dbs)
	r.members.Add(1)
	g.mu.Unlock()

	select {
	case <-r.closed:
	case <-ctx.Done():
		r.members.Done()
		return nil, context.Cause(ctx)
	}
	for db := range dbs.All() {
		if err := r.failed[db]; err != nil {
			r.members.Done()
			return nil, err
		}
	}
	return r, nil
}

func (g *gatekeeper) run(ctx context.Context) {
	defer g.closeConns()
	idle := time.NewTicker(housekeepingIdle)
	defer idle.Stop()
	for {
		select {
		case <-g.asked:
		case <-idle.C:
			g.closeUnused()
			continue
		case <-ctx.Done():
			return
		}
		g.runRound(ctx)
	}
}

// runRound closes the gate for those who have asked. It is opened again, by another goroutine, once they have all left.
func (g *gatekeeper) runRound(ctx context.Context) {
	home := <-g.spare
	err := home.use(ctx, closeTimeout, func(ctx context.Context, conn *pgconn.PgConn) error { return query.Script(ctx, conn, closeGate) })
	g.mu.Lock()
	r := g.next
	g.next = nil
	g.mu.Unlock()

	r.home = home
	r.marks = map[mapping.Database]int64{}
	r.failed = map[mapping.Database]error{}
	if err == nil {
		err = g.awaitDecided(ctx, r)
	}
	if err != nil {
		for db := range r.dbs.All() {
			r.failed[db] = err
		}
	}
	close(r.closed)
	go func() {
		r.members.Wait()
		r.open()
		g.spare <- home
	}()
}

func (g *gatekeeper) closeUnused() {
	for range len(g.spare) { // nobody else takes from it
		home := <-g.spare
		home.closeIfUnused()
		g.spare <- home
	}
	for _, l := range g.targets {
		l.closeIfUnused()
	}
}

// closeConns waits for the last rounds, and closes the connections.
func (g *gatekeeper) closeConns() {
	for range maxRounds {
		(<-g.spare).close()
	}
	for _, l := range g.targets {
		l.close()
	}
}
