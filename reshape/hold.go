package reshape

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// An attempt at a hold gives transactions minPatience to end. That grows by a tenth of the time spent trying, up to maxPatience.
	minPatience, maxPatience = 100 * time.Millisecond, 10 * time.Second
	// vacuumPatience outlasts deadlock_timeout, after which autovacuum gives way.
	vacuumPatience = 2 * time.Second
	// idleLimit is how long a transaction may keep a change waiting without doing anything, before it is ended.
	idleLimit = 10 * time.Second
)

// A lock is one that a hold takes on a table or a sequence.
type lock struct {
	name     mapping.Name
	sequence bool
	Relation string `json:"relation"`
	// Readers is true if it keeps them out as well as the writers.
	Readers bool `json:"readers"`
}

// locks returns what keeps the writers from the tables that are in use, and if asked to all else that the switch needs.
func (c *change) locks(forSwitch bool) map[*link.Link][]lock {
	locks := map[*link.Link][]lock{}
	add := func(l *link.Link, name mapping.Name, readers, sequence bool) {
		locks[l] = append(locks[l], lock{name, sequence, definition.RelationID(name).SQL(), readers && forSwitch})
	}
	for _, m := range c.plan.tables() {
		if m.leavesHome() || m.homeward && forSwitch {
			add(c.home.Link, m.Name, true, false)
		}
		for _, r := range m.replicas {
			if r.holds() {
				add(r.site.Link, m.Name, r.misleads(), false)
				continue
			}
			for _, key := range m.object().PartsOf(definition.ForeignKey) { // adding it locks the table that it refers to
				for _, id := range key.Needs {
					if slices.Contains(c.plan.serving(subject{id.Qualified(), mapping.Table}), r.site.Name) {
						add(r.site.Link, id.Qualified(), false, false)
					}
				}
			}
		}
	}
	for _, h := range c.handovers {
		if forSwitch && h.owner != h.previous && !h.from.unmapped {
			add(c.link(h.previous), h.sequence.Qualified(), false, true)
		}
	}
	return locks
}

func (c *change) heldTables(locks map[*link.Link][]lock) (tables []mapping.Name) {
	seen := map[mapping.Name]bool{}
	for _, some := range locks {
		for _, l := range some {
			if !seen[l.name] {
				tables, seen[l.name] = append(tables, l.name), true
			}
		}
	}
	return tables
}

// holdForCopy keeps the sources still, unless their changes are followed.
func (c *change) holdForCopy(ctx context.Context) error {
	if c.way == online {
		return nil
	}
	return c.hold(ctx, c.locks(c.way == shortHold))
}

func (c *change) holdForSwitch(ctx context.Context) error {
	if c.way == shortHold {
		return nil
	}
	c.ledger.enter(switching)
	return c.hold(ctx, c.locks(true))
}

// A blocker is a transaction that has a lock which a hold needs.
type blocker struct {
	Process int
	Age     time.Duration
	in      *link.Link
}

// hold takes locks in all their databases, or none. Each attempt keeps the application waiting only briefly,
// and none is made while a transaction that is unlikely to end in that time would defeat it.
func (c *change) hold(ctx context.Context, locks map[*link.Link][]lock) error {
	if len(locks) == 0 {
		return nil
	}
	for start := time.Now(); ; {
		patience := min(minPatience+time.Since(start)/10, maxPatience)
		pause := minPatience
		oldest, err := c.prepareAttempt(ctx, locks, time.Since(start))
		if err == nil && oldest.Age < 3*patience {
			pause, err = 3*patience, c.attempt(ctx, locks, patience)
			if err == nil {
				return c.recheckHome(ctx)
			}
		}
		if err != nil && !blocked(err) {
			return err
		}
		var waitsFor string
		if oldest.in != nil {
			waitsFor = fmt.Sprintf("process %d %s, whose transaction began %s ago", oldest.Process, oldest.in.Where(), oldest.Age.Round(time.Second))
		}
		if c.ledger.await(cmp.Or(waitsFor, "the transactions that use the tables")); c.LockTimeout != 0 && time.Since(start) > c.LockTimeout {
			return sqlerr.New(pgerrcode.LockNotAvailable, "timed out waiting for "+cmp.Or(waitsFor, "the locks on the tables"),
				"End the transactions that use the tables, or raise lock_timeout, and retry.")
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return link.ErrCanceled()
	}
}

func blocked(err error) bool {
	code := sqlerr.From(err).Code
	return code == pgerrcode.LockNotAvailable || code == pgerrcode.DeadlockDetected
}

// prepareAttempt does all that keeps nobody waiting, and returns the oldest blocker, or the zero value.
func (c *change) prepareAttempt(ctx context.Context, locks map[*link.Link][]lock, waited time.Duration) (oldest blocker, err error) {
	unvacuumed := c.lockAll(ctx, locks, min(vacuumPatience, c.lockTimeout()), func(l lock) string {
		if l.sequence {
			return ""
		}
		return "SHARE UPDATE EXCLUSIVE"
	})
	if unvacuumed != nil && !blocked(unvacuumed) {
		return oldest, unvacuumed
	}
	if err := c.catchUp(ctx); err != nil {
		return oldest, err
	}
	for l, wanted := range locks {
		b, err := c.oldestBlocker(ctx, l, wanted, waited)
		if err != nil {
			return oldest, err
		}
		if b.Age > oldest.Age {
			oldest = b
		}
	}
	return oldest, unvacuumed
}

// oldestBlocker ends those that are stuck, once it has waited for long and unless the caller would rather fail.
func (c *change) oldestBlocker(ctx context.Context, in *link.Link, wanted []lock, waited time.Duration) (blocker, error) {
	b, err := link.Value[blocker](ctx, in, "SELECT shunt.oldest_blocker($1, $2, CASE WHEN $3 THEN $4::interval END)",
		query.JSON(wanted), c.connectionName(c.ledger.id), query.JSON(c.LockTimeout == 0 && waited >= idleLimit), idleLimit.String())
	b.in = in
	return b, err
}

// attempt has the routers stop new transactions before it locks. They would otherwise take one table and wait for another.
func (c *change) attempt(ctx context.Context, locks map[*link.Link][]lock, patience time.Duration) error {
	previous, h := c.ledger.held, mapping.Hold{Tables: c.heldTables(locks), Stops: mapping.Writing, Drain: patience}
	for _, some := range locks {
		for _, l := range some {
			if h.Sequences = h.Sequences || l.sequence; l.Readers {
				h.Stops = mapping.Reading
			}
		}
	}
	if previous.Stops != mapping.Writing {
		c.heldSince = time.Now()
	}
	if err := c.ledger.hold(ctx, h); err != nil {
		return err
	}
	err := c.lockAll(ctx, locks, patience, func(l lock) string {
		if l.Readers {
			return "ACCESS EXCLUSIVE"
		}
		return "EXCLUSIVE"
	})
	if err != nil && blocked(err) {
		previous.Drain = 0
		return cmp.Or(c.ledger.hold(ctx, previous), err)
	}
	return err
}

// lockAll takes all the locks to which mode gives one, or none.
func (c *change) lockAll(ctx context.Context, locks map[*link.Link][]lock, patience time.Duration, mode func(lock) string) error {
	each := func(do func(*link.Link) error) error {
		var group errgroup.Group // without a context, which would close the other connections
		for l := range locks {
			group.Go(func() error { return do(l) })
		}
		return group.Wait()
	}
	err := each(func(l *link.Link) error {
		if err := l.Script(ctx, fmt.Sprintf("SAVEPOINT hold; SET LOCAL lock_timeout = %d", patience.Milliseconds())); err != nil {
			return err
		}
		tables := map[string][]string{}
		for _, wanted := range locks[l] {
			if !wanted.sequence {
				tables[mode(wanted)] = append(tables[mode(wanted)], wanted.Relation)
			} else if mode(wanted) != "" {
				if _, err := holdSequence(ctx, l, definition.RelationID(wanted.name)); err != nil {
					return err
				}
			}
		}
		for mode, some := range tables {
			if err := lockTables(ctx, l, some, mode); err != nil {
				return err
			}
		}
		return nil
	})
	end := fmt.Sprintf("RELEASE hold; SET LOCAL lock_timeout = %d", c.lockTimeout().Milliseconds())
	if err != nil {
		if end = "ROLLBACK TO hold; RELEASE hold"; !blocked(err) {
			return err
		}
	}
	return cmp.Or(each(func(l *link.Link) error { return l.Script(ctx, end) }), err)
}

// lockTables passes over a name that is not a table's.
func lockTables(ctx context.Context, l *link.Link, tables []string, mode string) error {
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

// recheckHome requires that what was planned for the tables that leave home is still true, now that they are held.
func (c *change) recheckHome(ctx context.Context) error {
	leaving := slices.DeleteFunc(c.plan.tables(), func(m *move) bool { return !m.leavesHome() })
	if len(leaving) == 0 {
		return nil
	}
	signatures := map[string]string{}
	for _, m := range leaving {
		signatures[m.id().SQL()] = m.object().Signature
	}
	altered, err := link.Value[string](ctx, c.home.Link,
		"SELECT to_jsonb(min(key)) FROM jsonb_each_text($1) WHERE shunt.signature(to_regclass(key)) IS DISTINCT FROM value", query.JSON(signatures))
	if err != nil {
		return err
	} else if altered != "" {
		return carry.ErrRedefined("table " + altered + " was altered")
	}
	for _, m := range leaving {
		if c.way != online {
			break
		}
		if err := c.lookAtHome(ctx, m); err != nil {
			return err
		}
		if err := c.refuseTwoSetsOfRows(ctx, m); err != nil {
			return err
		}
	}
	return c.checkForeignKeys(ctx)
}
