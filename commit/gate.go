package commit

import (
	"context"
	"slices"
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
	spare   chan *housekeepingConn                 // the lines to home that no round is using
	targets map[mapping.Database]*housekeepingConn // belongs to run

	mu   sync.Mutex
	next *round // asked for and not yet begun
}

// A round is one closing of the gate.
type round struct {
	dbs     mapping.Set
	members sync.WaitGroup

	// closed is closed once no decided commit is unfinished on any of dbs, except those that failed.
	closed chan struct{}
	marks  map[mapping.Database]int64
	failed map[mapping.Database]error

	// opened is closed once the gate is open again.
	opened chan struct{}
	mu     sync.Mutex
	home   *housekeepingConn // nil once opened
	lost   bool
}

func newGatekeeper(c *Coordinator, home *pgconn.Config) *gatekeeper {
	g := &gatekeeper{Coordinator: c, asked: make(chan struct{}, 1), spare: make(chan *housekeepingConn, maxRounds), targets: map[mapping.Database]*housekeepingConn{}}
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
		home := <-g.spare
		err := home.use(ctx, closeTimeout, func(ctx context.Context, conn *pgconn.PgConn) error { return query.Script(ctx, conn, closeGate) })
		g.mu.Lock()
		r := g.next
		g.next = nil
		g.mu.Unlock()

		r.home, r.marks, r.failed = home, map[mapping.Database]int64{}, map[mapping.Database]error{}
		if err == nil {
			err = g.settle(ctx, r)
		}
		for db := range r.dbs.All() {
			if err != nil {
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

// closeConns waits for the last rounds, and closes the lines.
func (g *gatekeeper) closeConns() {
	for range maxRounds {
		(<-g.spare).close()
	}
	for _, l := range g.targets {
		l.close()
	}
}

// settle waits, behind the closed gate, until the decided commits have reached a round's targets. No other can be decided.
func (g *gatekeeper) settle(ctx context.Context, r *round) error {
	layout := g.watcher.Snapshot()
	g.follow(layout)
	found := map[mapping.Database]commitState{}
	var mu sync.Mutex
	g.onEach(ctx, r, r.dbs, func(ctx context.Context, db mapping.Database, conn *pgconn.PgConn) error {
		s, err := g.observeCommitState(ctx, db, conn, layout)
		mu.Lock()
		defer mu.Unlock()
		found[db], r.marks[db] = s, s.Mark
		return err
	})
	var all []prepared
	for _, s := range found {
		all = append(all, s.Prepared...)
	}
	if err := r.failed[mapping.Home]; err != nil || len(all) == 0 {
		return err
	}
	var verdicts map[id]bool
	err := r.home.use(ctx, answerTimeout, func(ctx context.Context, home *pgconn.PgConn) (err error) {
		verdicts, err = g.verdicts(ctx, home, all)
		return err
	})
	decided := func(p prepared) bool { return verdicts[p.id] }
	var behind mapping.Set
	for db, s := range found {
		if slices.ContainsFunc(s.Prepared, decided) {
			behind = behind.Union(mapping.SetOf(db))
		}
	}
	g.onEach(ctx, r, behind, func(ctx context.Context, _ mapping.Database, conn *pgconn.PgConn) error {
		return awaitCommits(ctx, conn, layout, decided)
	})
	return err
}

// awaitCommits returns once a target has none of the decided commits prepared.
func awaitCommits(ctx context.Context, conn *pgconn.PgConn, layout *mapping.Snapshot, decided func(prepared) bool) error {
	for began := time.Now(); ; {
		s, err := readCommitState(ctx, conn, layout)
		i := slices.IndexFunc(s.Prepared, decided)
		if err != nil || i < 0 {
			return err
		}
		if waited := time.Since(began); waited < helpAfter {
			time.Sleep((waited / 4).Truncate(time.Millisecond)) // a shorter sleep would take a millisecond too
			continue
		}
		for _, p := range s.Prepared[i:] {
			if err == nil && decided(p) {
				err = p.finish(ctx, conn, true)
			}
		}
		return err
	}
}

// follow keeps a line for each of the layout's targets, and no other.
func (g *gatekeeper) follow(layout *mapping.Snapshot) {
	for db, l := range g.targets {
		if target := layout.Targets[db]; target == nil || target.Config != l.config {
			l.close()
			delete(g.targets, db)
		}
	}
	for db, target := range layout.Targets {
		if g.targets[db] == nil {
			g.targets[db] = &housekeepingConn{name: target.Name, config: target.Config}
		}
	}
}

// onEach works on some of a round's databases at once, and notes those that fail.
func (g *gatekeeper) onEach(ctx context.Context, r *round, dbs mapping.Set, work func(context.Context, mapping.Database, *pgconn.PgConn) error) {
	var all sync.WaitGroup
	var mu sync.Mutex
	for db := range dbs.All() {
		l := g.targets[db]
		if db == mapping.Home {
			l = r.home
		}
		all.Go(func() {
			var err error
			if l == nil {
				err = mapping.ErrNoSuchTarget(db)
			} else {
				err = l.use(ctx, answerTimeout, func(ctx context.Context, conn *pgconn.PgConn) error { return work(ctx, db, conn) })
			}
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				r.failed[db] = err
			}
		})
	}
	all.Wait()
}

func (r *round) open() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exec("ROLLBACK")
	r.home = nil
	close(r.opened)
}

// intact reports whether the session that closed the gate has lasted until now, or until it opened the gate.
func (r *round) intact() bool {
	select {
	case <-r.opened:
	case <-time.After(roundTimeout):
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.home != nil {
		r.exec("")
	}
	return !r.lost
}

// exec runs a statement in the transaction that holds the gate. The caller holds the mutex.
func (r *round) exec(sql string) {
	r.lost = r.lost || !r.home.inTransaction() || r.home.use(context.Background(), answerTimeout,
		func(ctx context.Context, home *pgconn.PgConn) error { return query.Script(ctx, home, sql) }) != nil
}
