package session

import (
	"cmp"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/mapping"
)

// sendAligned starts a step under snapshots that agree with each other, and with those of the steps before it.
func (s *Session) sendAligned(step Step, writes bool) (err error) {
	a := &s.alignment
	b := alignedStep{Session: s, Step: step, opened: make([]backend.Request, 0, step.Databases.Len())}
	// A write may see more commits than the steps before it, as it sees newer versions of the rows that it waits for.
	mustAgree := a.cut != nil && !writes
	needed := a.unread.Union(step.Databases.Intersect(a.reads))
	a.unread = a.unread.Minus(step.Databases)
	for attempt := range maxAttempts {
		if a.cut == nil {
			mayGuess := attempt == 0 && a.unread.Empty() && !step.Utility
			if a.cut, err = s.newCut(needed, mayGuess); err != nil {
				return err
			}
		}
		switch admitted, err := b.open(a.cut, a.cut.Guessed() && a.pure); {
		case err != nil:
			return err
		case admitted:
			if a.reads.Len() == 1 {
				s.tx.mayLag = s.tx.mayLag.Minus(a.reads)
			}
			return b.run()
		case mustAgree:
			return errUnaligned
		}
		a.cut.Release()
		a.cut = nil
	}
	return errUnaligned
}

// An alignedStep is a step whose portals are being opened.
type alignedStep struct {
	*Session
	Step
	opened []backend.Request // in the order of the databases
	// running is true if Execute was sent along with Bind.
	running bool
}

// open opens the portals, in place of any earlier ones, and reports whether a cut admits their snapshots.
// If eager, they run without waiting for that, which saves a round trip.
func (b *alignedStep) open(cut *commit.Cut, eager bool) (admitted bool, err error) {
	earlier := b.opened
	b.opened = b.opened[:0]
	for db := range b.Databases.All() {
		conn := b.Held(db)
		if i := len(b.opened); i < len(earlier) {
			conn.ClosePortal(earlier[i].Portal)
		}
		r, err := b.Request(db)
		if err != nil {
			return false, err
		}
		b.running = eager || r.BindOnly
		conn.BindAndProbe(&r, commit.MarkQuery)
		if b.running {
			err = conn.Execute(&r)
		} else {
			err = conn.FlushBind()
		}
		if err != nil {
			return false, err
		}
		b.opened = append(b.opened, r)
	}
	admitted = true
	for db := range b.Databases.All() {
		mark, err := b.Held(db).ProbeResult()
		if err != nil {
			return false, err
		}
		admitted = (!b.alignment.reads.Has(db) || cut.Admits(db, mark)) && admitted
	}
	if !admitted {
		err = b.discard(eager)
	}
	return admitted && (!b.Utility || cut.Renew(startLease)), cmp.Or(b.Canceled(), err)
}

// discard drops the rows of the requests that are running.
func (b *alignedStep) discard(eager bool) (err error) {
	for db := range b.Databases.All() {
		switch {
		case eager && !b.tx.block: // a cancel would fail a block
			b.Held(db).Abandon()
		case b.running:
			err = cmp.Or(err, b.Held(db).Drain())
		}
	}
	return err
}

// run runs the portals, and lets commits go on as soon as the statement has all of its snapshots.
func (b *alignedStep) run() error {
	a, cut := &b.alignment, b.alignment.cut
	if a.unread.Empty() && !b.Utility {
		cut.Release()
	}
	for i := 0; i < len(b.opened) && !b.running; i++ {
		if err := b.Held(b.Databases.Nth(i)).Execute(&b.opened[i]); err != nil {
			return err
		}
	}
	if b.Utility {
		if err := b.awaitSnapshots(); err != nil {
			return err
		}
		if !cut.Renew(commit.Lease) {
			return errUnaligned
		}
	}
	if !a.unread.Empty() {
		return nil
	}
	a.cut = nil
	if !cut.Confirm() {
		return errUnaligned
	}
	return nil
}

// awaitSnapshots returns once each request has its snapshot. A reply shows that. For a request that is slow
// or waits for a row, the database's pg_stat_activity does.
func (b *alignedStep) awaitSnapshots() error {
	timeout := startTimeout
	if b.Portals {
		timeout = commit.Lease // a snapshot that is seen may be another portal's, so wait longer for a reply
	}
	began := time.Now()
	for db := range b.Databases.Intersect(b.alignment.reads).All() {
		for conn := b.Held(db); !conn.RepliesWithin(max(timeout-time.Since(began), startTimeout/3)); {
			has, err := b.Commits.HasSnapshot(b.ctx, db, conn.PID())
			if err != nil {
				return cmp.Or(b.Canceled(), mapping.ErrUnreachable(b.Layout.DatabaseName(db), err))
			}
			if has {
				break
			}
		}
	}
	return nil
}
