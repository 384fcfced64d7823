package commit

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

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
	if r.lost || !r.home.inTransaction() {
		r.lost = true
		return
	}
	err := r.home.use(context.Background(), answerTimeout, func(ctx context.Context, home *pgconn.PgConn) error {
		return query.Script(ctx, home, sql)
	})
	r.lost = err != nil
}
