package session

import (
	"cmp"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxAttempts bounds the tries at snapshots that agree. One fails if a guess was wrong, or if it had to wait for a lock.
	maxAttempts = 5
	// startLease bounds how long commits wait for a database to start executing a request.
	startLease = 2 * time.Second
	// startTimeout is how long a request may run without a reply before its database is asked whether it has its snapshot.
	startTimeout = 3 * time.Millisecond
)

var errUnaligned = sqlerr.New(pgerrcode.SerializationFailure,
	"a commit that spans databases came between this statement's reads of them",
	"Retry the transaction. Under REPEATABLE READ, it takes all of its snapshots at the start.")

// A alignment makes the snapshots of a READ COMMITTED statement agree. Each database takes one for each step that it runs.
type alignment struct {
	// reads holds the databases whose tables the statement reads, if there are several or one may be behind, and due those that no step has reached.
	reads, due mapping.Set
	// pure is true if the statement can be given up and repeated without a trace.
	pure bool
	// writes is true if the coming step writes.
	writes bool
	// cut is kept from the first step for as long as any database is due.
	cut *commit.Cut
	// locking holds the settings of a LOCK that must take no snapshot at all.
	locking *guc.Settings
	// idleClockStopped holds the databases that have been told not to take the statement's time for idleness.
	idleClockStopped mapping.Set
}

// A Step is the requests that a statement sends at one time, one to each of some databases.
type Step struct {
	Databases mapping.Set
	// Request may be called again for a database. Its result is valid until the next call.
	Request func(mapping.Database) (backend.Request, error)
	// Utility is true if the requests are not plain queries. Like writes, they take their snapshots only when executed.
	Utility bool
	// Portals is true if the session may have others open, which hold snapshots of their own.
	Portals bool
}

// An Access says what a statement does besides reading.
type Access uint8

// The kinds of access.
const (
	Pure    Access = iota // nothing, so it can be given up and repeated without a trace
	Locking               // it locks rows, or runs code that may do anything
	Writing
)

// Align is called before a statement reads the tables of some databases. If it then sends
// its requests by Send, it sees each commit on all of them or on none.
func (s *Session) Align(reads mapping.Set, access Access) error {
	if err := s.checkIsolation(reads); err != nil || s.tx.snapshots.taken {
		return err
	}
	if reads.Len() < 2 {
		return s.alignOne(reads, access)
	}
	s.tx.behind = mapping.Everywhere
	if s.isolation() == repeatableRead {
		s.OpenBlock()
		return s.takeSnapshots(reads)
	}
	if s.endAlignment(); access != Pure {
		s.OpenBlock() // it may fail after it has run
	}
	s.alignment = alignment{reads: reads, due: reads, pure: access == Pure}
	for db := range reads.All() { // commits are not to wait while the pool does
		if err := s.acquire(db); err != nil {
			return err
		}
	}
	return nil
}

// alignOne makes a read of one target see the commits that the transaction may have seen, or waited for, elsewhere.
func (s *Session) alignOne(one mapping.Set, access Access) error {
	tx := &s.tx
	behind := tx.behind.Intersect(one).Minus(mapping.SetOf(mapping.Home)) // home commits first
	tx.behind = tx.behind.Union(mapping.Everywhere.Minus(one))
	if behind.Empty() || access == Writing || tx.alone || s.isolation() == serializable {
		return nil
	}
	guess := s.Commits.Guess(one)
	if guess != nil && access == Pure { // the mark can be read along with the rows
		s.alignment = alignment{reads: one, due: one, pure: true}
		return nil
	}
	tx.behind = tx.behind.Minus(one)
	conn, err := s.Conn(one.Nth(0))
	if err != nil {
		return err
	}
	if guess != nil {
		if mark, err := conn.Call(commit.MarkQuery); err != nil || guess.Admits(one.Nth(0), mark) {
			return err
		}
	}
	cut, err := s.Commits.Hold(s.ctx, one)
	if err == nil {
		cut.Release()
	}
	return err
}

// Aligning reports whether the statement's requests must go by Send.
func (s *Session) Aligning() bool { return !s.alignment.reads.Empty() }

func (s *Session) endAlignment() {
	if s.alignment.cut != nil {
		s.alignment.cut.Release()
	}
	s.alignment = alignment{}
}

// Send starts a step on connections that Conn has given.
func (s *Session) Send(step Step) error {
	v := &s.alignment
	reads, writes := step.Databases.Intersect(v.reads), v.writes
	v.writes, step.Utility = false, step.Utility || writes
	switch first := v.due == v.reads; {
	case reads.Empty(), reads.Len() == 1 && v.due.Empty():
	case first && (reads != v.reads || step.Utility) && s.HoldSnapshots(v.pure, false):
		all := v.reads
		s.endAlignment()
		if err := s.takeSnapshots(all); err != nil {
			return err
		}
	default:
		return s.sendAligned(step, writes)
	}
	for db := range step.Databases.All() {
		r, err := step.Request(db)
		if err == nil {
			err = s.Held(db).Send(&r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// newCut returns a cut for some databases: if it may guess, one that holds nobody up.
func (s *Session) newCut(dbs mapping.Set, mayGuess bool) (cut *commit.Cut, err error) {
	if mayGuess {
		cut = s.Commits.Guess(dbs)
	}
	if cut == nil {
		if cut, err = s.Commits.Hold(s.ctx, dbs); err != nil {
			return nil, err
		}
	}
	if err := s.catchUpReplicas(dbs); err != nil {
		cut.Release()
		return nil, err
	}
	return cut, nil
}

func (s *Session) sendAligned(step Step, writes bool) (err error) {
	v, b := &s.alignment, alignedStep{Session: s, Step: step, opened: make([]backend.Request, 0, step.Databases.Len())}
	// A write may see more commits than the steps before it, as it sees newer versions of the rows that it waits for.
	bound := v.cut != nil && !writes
	needed := v.due.Union(step.Databases.Intersect(v.reads))
	v.due = v.due.Minus(step.Databases)
	for attempt := range maxAttempts {
		if v.cut == nil {
			if v.cut, err = s.newCut(needed, attempt == 0 && v.due.Empty() && !step.Utility); err != nil {
				return err
			}
		}
		switch admitted, err := b.open(v.cut, v.cut.Guessed() && v.pure); {
		case err != nil:
			return err
		case admitted:
			if v.reads.Len() == 1 {
				s.tx.behind = s.tx.behind.Minus(v.reads)
			}
			return b.run()
		case bound:
			return errUnaligned
		}
		v.cut.Release()
		v.cut = nil
	}
	return errUnaligned
}

// A alignedStep is a step whose portals are being opened.
type alignedStep struct {
	*Session
	Step
	opened []backend.Request // in the order of the databases
	// running is true if the requests were completed along with being opened.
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
		if conn.BindAndProbe(&r, commit.MarkQuery); b.running {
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
	for db := range b.Databases.All() {
		switch {
		case admitted:
		case eager && !b.tx.block: // a cancel would fail a block
			b.Held(db).Abandon()
		case b.running:
			err = cmp.Or(err, b.Held(db).Drain())
		}
	}
	return admitted && (!b.Utility || cut.Renew(startLease)), cmp.Or(b.Canceled(), err)
}

// run runs the portals, and lets commits go on as soon as the statement has all of its snapshots.
func (b *alignedStep) run() error {
	v, cut := &b.alignment, b.alignment.cut
	if v.due.Empty() && !b.Utility {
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
	if !v.due.Empty() {
		return nil
	}
	if v.cut = nil; !cut.Confirm() {
		return errUnaligned
	}
	return nil
}

// awaitSnapshots returns once each request has replied or is seen to hold a snapshot, as one that is slow or waits for a row does.
func (b *alignedStep) awaitSnapshots() error {
	patience := startTimeout
	if b.Portals {
		patience = commit.Lease // a snapshot may then be another's, and only time tells
	}
	began := time.Now()
	for db := range b.Databases.Intersect(b.alignment.reads).All() {
		for conn := b.Held(db); !conn.RepliesWithin(max(patience-time.Since(began), startTimeout/3)); {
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
