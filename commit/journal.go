package commit

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	heartbeat = 500 * time.Millisecond
	// journalSettings make home end the session of a router that has hung, which frees its transactions for recovery.
	journalSettings = "SET idle_session_timeout = '3s'; SET lock_timeout = 0; SET plan_cache_mode = force_generic_plan"
	// recordTimeout bounds the wait for the gate, and for home's disk and standbys.
	recordTimeout = 15 * time.Second
	recordSQL     = `
		INSERT INTO shunt.decision
		SELECT id, targets::integer[] FROM unnest($1::text[], $2::text[]) d (id, targets) WHERE (SELECT shunt.pass_gate() IS NOT NULL)`
)

// A journal records the decisions of transactions that wrote nothing at home. Those that arrive together share one commit.
//
// Its connection, opened on first use, is their owner. A new connection is a new owner, and cannot decide for the old.
type journal struct {
	home    *pgconn.Config
	opens   chan chan error
	entries chan entry
	conn    *pgconn.PgConn // belongs to run

	mu     sync.Mutex
	last   id // its owner is zero while there is no connection
	active map[id]bool
}

type entry struct {
	id       id
	targets  mapping.Set
	recorded chan error
}

func newJournal(home *pgconn.Config) *journal {
	const maxGroup = 256
	return &journal{home: home, opens: make(chan chan error), entries: make(chan entry, maxGroup), active: map[id]bool{}}
}

// begin returns the id for a new commit, which the caller must end.
func (j *journal) begin(ctx context.Context) (id, error) {
	for {
		if next, ok := j.next(); ok {
			return next, nil
		}
		opened := make(chan error, 1)
		select {
		case j.opens <- opened:
		case <-ctx.Done():
			return id{}, context.Cause(ctx)
		}
		if err := <-opened; err != nil {
			return id{}, err
		}
	}
}

func (j *journal) next() (id, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.last.owner == 0 {
		return id{}, false
	}
	j.last.serial++
	j.active[j.last] = true
	return j.last, true
}

func (j *journal) end(i id) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.active, i)
}

// abandoned reports whether a commit has ended although its owner lives on, which only this router can know.
func (j *journal) abandoned(i id) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return i.owner == j.last.owner && !j.active[i]
}

func (j *journal) setOwner(owner int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last.owner = owner
}

// record decides that a transaction commits, and returns once that is durable.
func (j *journal) record(i id, targets mapping.Set) error {
	e := entry{id: i, targets: targets, recorded: make(chan error, 1)}
	j.entries <- e
	return <-e.recorded
}

func (j *journal) run(ctx context.Context) {
	defer j.close()
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	idle := time.NewTicker(housekeepingIdle)
	defer idle.Stop()
	var seen id
	for {
		select {
		case e := <-j.entries:
			group := []entry{e}
			for range len(j.entries) {
				group = append(group, <-j.entries)
			}
			j.write(group)
		case opened := <-j.opens:
			opened <- j.open(ctx)
		case <-ticker.C:
			if j.conn != nil && j.within(recordTimeout, func() error { return j.conn.Ping(context.Background()) }) != nil {
				j.close()
			}
		case <-idle.C:
			if j.resignIfIdle(&seen) {
				j.close()
			}
		case <-ctx.Done():
			return
		}
	}
}

// resignIfIdle gives up ownership, and reports true, if no commit is under way and none has begun since the last call.
func (j *journal) resignIfIdle(seen *id) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	idle := j.last == *seen && len(j.active) == 0
	*seen = j.last
	if idle {
		j.last.owner = 0
	}
	return idle
}

func (j *journal) open(ctx context.Context) (err error) {
	if j.conn != nil {
		return nil
	}
	if j.conn, err = housekeeping.Connect(ctx, "home", j.home); err != nil {
		return err
	}
	var owner int64
	err = j.within(answerTimeout, func() error {
		if err := query.Script(ctx, j.conn, journalSettings); err != nil {
			return err
		}
		if _, err := j.conn.Prepare(ctx, "record", recordSQL, nil); err != nil {
			return err
		}
		owner, err = query.Value[int64](ctx, j.conn, "SELECT shunt.become_owner(false)")
		return err
	})
	if err != nil {
		j.close()
		return mapping.ErrUnreachable("home", err)
	}
	j.setOwner(owner)
	return nil
}

func (j *journal) close() {
	j.setOwner(0)
	housekeeping.Disconnect(j.conn)
	j.conn = nil
}

// within bounds the connection's work by a deadline, which costs less than a context.
func (j *journal) within(timeout time.Duration, work func() error) error {
	if err := j.conn.Conn().SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	return work()
}

var errOwnerLost = sqlerr.New(pgerrcode.SerializationFailure,
	"the router lost its connection to home before it could decide to commit", "Retry the transaction.")

func (j *journal) write(group []entry) {
	var ids, targets []string
	owned := group[:0]
	for _, e := range group {
		if e.id.owner != j.last.owner { // only this goroutine changes the owner
			e.recorded <- errOwnerLost
			continue
		}
		owned = append(owned, e)
		ids = append(ids, e.id.String())
		targets = append(targets, strconv.Quote(arrayOf(e.targets)))
	}
	if len(owned) == 0 {
		return
	}
	params := [][]byte{[]byte("{" + strings.Join(ids, ",") + "}"), []byte("{" + strings.Join(targets, ",") + "}")}
	err := j.within(recordTimeout, func() error {
		_, err := j.conn.ExecPrepared(context.Background(), "record", params, nil, nil).Close()
		return err
	})
	if err != nil {
		j.close()
		err = InDoubt(mapping.ErrUnreachable("home", err))
	}
	for _, e := range owned {
		e.recorded <- err
	}
}
