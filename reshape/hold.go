package reshape

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/locks"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/reshape/sequence"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// An attempt at a hold gives transactions locks.Patience to end. That grows by a tenth of the time spent trying, up to maxPatience.
	maxPatience = 10 * time.Second
	// vacuumPatience outlasts deadlock_timeout, after which autovacuum gives way.
	vacuumPatience = 2 * time.Second
)

// A lock is one that a hold takes on a table or a sequence.
type lock struct {
	locks.Lock
	name       mapping.Name
	isSequence bool
}

// A lockSet holds locks by the connection that takes them.
type lockSet map[*link.Link][]lock

// writerLocks returns the locks that keep the writers from the tables that are in use.
func (c *change) writerLocks() lockSet { return c.locksFor(false) }

// switchLocks returns all that the switch needs: also against readers, and on the sequences that change hands.
func (c *change) switchLocks() lockSet { return c.locksFor(true) }

func (c *change) locksFor(switching bool) lockSet {
	set := lockSet{}
	add := func(l *link.Link, name mapping.Name, readers bool) {
		set[l] = append(set[l],
			lock{Lock: locks.Lock{Relation: definition.RelationID(name).SQL(), Readers: readers && switching}, name: name})
	}
	for _, m := range c.tables {
		if m.LeavesHome() || m.Homeward && switching {
			add(c.home.Link, m.Name, true)
		}
		for _, inst := range m.instances {
			if inst.inLayout() {
				add(inst.site.Link, m.Name, inst.changesRows())
				continue
			}
			for _, key := range m.Definition().PartsOf(definition.ForeignKey) { // adding it locks the table that it refers to
				for _, id := range key.Needs {
					if slices.Contains(c.plan.Serving(plan.Table(id.Qualified())), inst.site.Name) {
						add(inst.site.Link, id.Qualified(), false)
					}
				}
			}
		}
	}
	for _, h := range c.handovers {
		if switching && h.owner != h.previous && !h.from.Unmapped {
			l := c.link(h.previous)
			set[l] = append(set[l], lock{Lock: locks.Lock{Relation: h.sequence.SQL()}, name: h.sequence.Qualified(), isSequence: true})
		}
	}
	return set
}

// routersHold returns the hold under which the routers stop whatever would queue for the locks.
func (set lockSet) routersHold() mapping.Hold {
	h, seen := mapping.Hold{Stops: mapping.Writing}, map[mapping.Name]bool{}
	for _, some := range set {
		for _, l := range some {
			if !seen[l.name] {
				h.Tables, seen[l.name] = append(h.Tables, l.name), true
			}
			if l.Readers {
				h.Stops = mapping.Reading
			}
			h.Sequences = h.Sequences || l.isSequence
		}
	}
	return h
}

// holdForCopy keeps the sources still, unless their changes are followed.
func (c *change) holdForCopy(ctx context.Context) error {
	switch c.mode {
	case shortHold:
		return c.hold(ctx, c.switchLocks())
	case longHold:
		return c.hold(ctx, c.writerLocks())
	default:
		return nil
	}
}

func (c *change) holdForSwitch(ctx context.Context) error {
	if c.mode == shortHold {
		return nil
	}
	c.progress.Enter(progress.Switching)
	return c.hold(ctx, c.switchLocks())
}

// hold takes locks in all their databases, or none. Each attempt keeps the application waiting only briefly,
// and none is made while a transaction that is unlikely to end in that time would defeat it.
func (c *change) hold(ctx context.Context, set lockSet) error {
	if len(set) == 0 {
		return nil
	}
	for start := time.Now(); ; {
		patience := min(locks.Patience+time.Since(start)/10, maxPatience)
		pause := locks.Patience
		oldest, err := c.prepareAttempt(ctx, set, time.Since(start))
		if err == nil && oldest.Age < 3*patience {
			pause, err = 3*patience, c.attempt(ctx, set, patience)
			if err == nil {
				return c.recheckHome(ctx)
			}
		}
		if err != nil && !locks.Blocked(err) {
			return err
		}
		var waitsFor string
		if oldest.Process != 0 {
			waitsFor = oldest.String()
		}
		c.progress.WaitFor(cmp.Or(waitsFor, "the transactions that use the tables"))
		if c.LockTimeout != 0 && time.Since(start) > c.LockTimeout {
			return sqlerr.New(pgerrcode.LockNotAvailable, "timed out waiting for "+cmp.Or(waitsFor, "the locks on the tables"),
				"End the transactions that use the tables, or raise lock_timeout, and retry.")
		}
		if err := link.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// prepareAttempt does all that keeps nobody waiting, and returns the oldest blocker, or the zero value.
func (c *change) prepareAttempt(ctx context.Context, set lockSet, waited time.Duration) (oldest locks.Blocker, err error) {
	// This mode stops no statement, but it makes autovacuum give way.
	vacuumErr := c.lockAll(ctx, set, min(vacuumPatience, c.waiter.Timeout()), func(l lock) string {
		if l.isSequence {
			return ""
		}
		return "SHARE UPDATE EXCLUSIVE"
	})
	if vacuumErr != nil && !locks.Blocked(vacuumErr) {
		return oldest, vacuumErr
	}
	if err := c.catchUp(ctx); err != nil {
		return oldest, err
	}
	for l, wanted := range set {
		var plain []locks.Lock
		for _, each := range wanted {
			plain = append(plain, each.Lock)
		}
		b, err := c.waiter.OldestBlocker(ctx, l, plain, waited)
		if err != nil {
			return oldest, err
		}
		if b.Age > oldest.Age {
			oldest = b
		}
	}
	return oldest, vacuumErr
}

// attempt has the routers stop new transactions before it locks. They would otherwise take one table and wait for another.
func (c *change) attempt(ctx context.Context, set lockSet, patience time.Duration) error {
	previous, h := c.journal.Held(), set.routersHold()
	h.Drain = patience
	if previous.Stops != mapping.Writing {
		c.heldSince = time.Now()
	}
	if err := c.journal.Hold(ctx, h); err != nil {
		return err
	}
	err := c.lockAll(ctx, set, patience, func(l lock) string {
		if l.Readers {
			return "ACCESS EXCLUSIVE"
		}
		return "EXCLUSIVE"
	})
	if err != nil && locks.Blocked(err) {
		previous.Drain = 0
		return cmp.Or(c.journal.Hold(ctx, previous), err)
	}
	return err
}

// lockAll takes all the locks to which mode gives one, or none.
func (c *change) lockAll(ctx context.Context, set lockSet, patience time.Duration, mode func(lock) string) error {
	each := func(do func(*link.Link) error) error {
		var group errgroup.Group // without a context, which would close the other connections
		for l := range set {
			group.Go(func() error { return do(l) })
		}
		return group.Wait()
	}
	err := each(func(l *link.Link) error {
		if err := l.Script(ctx, fmt.Sprintf("SAVEPOINT hold; SET LOCAL lock_timeout = %d", patience.Milliseconds())); err != nil {
			return err
		}
		tables := map[string][]string{}
		for _, wanted := range set[l] {
			if !wanted.isSequence {
				tables[mode(wanted)] = append(tables[mode(wanted)], wanted.Relation)
			} else if mode(wanted) != "" {
				if _, err := sequence.Lock(ctx, l, definition.RelationID(wanted.name)); err != nil {
					return err
				}
			}
		}
		for mode, some := range tables {
			if err := locks.Tables(ctx, l, some, mode); err != nil {
				return err
			}
		}
		return nil
	})
	end := fmt.Sprintf("RELEASE hold; SET LOCAL lock_timeout = %d", c.waiter.Timeout().Milliseconds())
	if err != nil {
		if !locks.Blocked(err) {
			return err
		}
		end = "ROLLBACK TO hold; RELEASE hold"
	}
	return cmp.Or(each(func(l *link.Link) error { return l.Script(ctx, end) }), err)
}

// recheckHome requires that what was planned for the tables that leave home is still true, now that they are held.
func (c *change) recheckHome(ctx context.Context) error {
	leaving := slices.DeleteFunc(slices.Clone(c.tables), func(m *move) bool { return !m.LeavesHome() })
	if len(leaving) == 0 {
		return nil
	}
	signatures := map[string]string{}
	for _, m := range leaving {
		signatures[m.ID().SQL()] = m.Definition().Signature
	}
	altered, err := link.Value[string](ctx, c.home.Link,
		"SELECT to_jsonb(min(key)) FROM jsonb_each_text($1) WHERE shunt.signature(to_regclass(key)) IS DISTINCT FROM value",
		query.JSON(signatures))
	if err != nil {
		return err
	} else if altered != "" {
		return carry.ErrRedefined("table " + altered + " was altered")
	}
	for _, m := range leaving {
		if c.mode != online { // the tables are inspected only after this hold
			break
		}
		if err := m.LookAtHome(ctx, c.home.Link); err != nil {
			return err
		}
		if err := c.refuseTwoSetsOfRows(ctx, m); err != nil {
			return err
		}
	}
	return c.plan.CheckForeignKeys(ctx, c.home.Link)
}
