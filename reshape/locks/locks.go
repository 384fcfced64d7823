// Package locks takes locks on tables that the application is using, and finds out who is in the way.
package locks

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// Patience is how long a first attempt waits for a lock. The application's statements queue behind it for as long.
	Patience = 100 * time.Millisecond
	// IdleLimit is how long a transaction may keep a change waiting without doing anything, before it is ended.
	IdleLimit = 10 * time.Second
	// defaultTimeout ends the deadlocks that span databases, which no one database can see.
	defaultTimeout = 10 * time.Second
)

// A Lock is one that a change wants on a table or a sequence.
type Lock struct {
	Relation string `json:"relation"` // as SQL
	// Readers is true if it keeps them out as well as the writers.
	Readers bool `json:"readers"`
}

// A Blocker is a transaction that has a lock which a change needs.
type Blocker struct {
	Process int
	Age     time.Duration
	In      *link.Link `json:"-"`
}

func (b Blocker) String() string {
	return fmt.Sprintf("process %d %s, whose transaction began %s ago", b.Process, b.In.Where(), b.Age.Round(time.Second))
}

// A Waiter is a change that waits for locks.
type Waiter struct {
	// LockTimeout is the caller's lock_timeout, or zero if it has none.
	LockTimeout time.Duration
	// ConnectionName is the application_name of the change's own connections, which never count as blockers.
	ConnectionName string
}

// Timeout is how long one of the change's statements may wait for a lock.
func (w Waiter) Timeout() time.Duration { return cmp.Or(w.LockTimeout, defaultTimeout) }

// OldestBlocker returns the oldest transaction that is in the way, or one whose Process is zero.
// Once the change has waited for IdleLimit it first ends those that are idle, unless the caller has a lock_timeout.
func (w Waiter) OldestBlocker(ctx context.Context, in *link.Link, wanted []Lock, waited time.Duration) (Blocker, error) {
	endsIdle := w.LockTimeout == 0 && waited >= IdleLimit
	b, err := link.Value[Blocker](ctx, in, "SELECT shunt.oldest_blocker($1, $2, CASE WHEN $3 THEN $4::interval END)",
		query.JSON(wanted), w.ConnectionName, query.JSON(endsIdle), IdleLimit.String())
	b.In = in
	return b, err
}

// Blocked reports whether a statement failed only because others had the locks, so that it may be tried again.
func Blocked(err error) bool {
	code := sqlerr.From(err).Code
	return code == pgerrcode.LockNotAvailable || code == pgerrcode.DeadlockDetected
}

// Tables locks some tables, in the order of their OIDs. It leaves out a name that is not a table's.
func Tables(ctx context.Context, l *link.Link, tables []string, mode string) error {
	if len(tables) == 0 {
		return nil
	}
	present, err := link.Value[[]string](ctx, l, `
		SELECT jsonb_agg('ONLY ' || oid::regclass::text ORDER BY oid) FROM pg_class
		WHERE oid = ANY (ARRAY(SELECT to_regclass(jsonb_array_elements_text($1)))) AND relkind IN ('r', 'p')`, query.JSON(tables))
	if err != nil || present == nil {
		return err
	}
	return l.Script(ctx, fmt.Sprintf("LOCK %s IN %s MODE", strings.Join(present, ", "), mode))
}
