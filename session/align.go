package session

import (
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxAttempts bounds the tries at snapshots that agree. A try fails if a guessed cut was wrong, or a lock held it up past its lease.
	maxAttempts = 5
	// startLease bounds how long commits wait for a database to start executing a request.
	startLease = 2 * time.Second
	// startTimeout is how long a request may run without a reply before its database is asked whether it has its snapshot.
	startTimeout = 3 * time.Millisecond
)

var errUnaligned = sqlerr.New(pgerrcode.SerializationFailure,
	"a commit that spans databases came between this statement's reads of them",
	"Retry the transaction. Under REPEATABLE READ, it takes all of its snapshots at the start.")

// An alignment makes the snapshots of a READ COMMITTED statement agree, so that it sees each commit on all of its databases or on none.
//
// Each database takes a new snapshot for each step that it runs. So a step first binds its portals, which takes the snapshots, and
// asks a commit.Cut whether they agree. Only then does it run them; otherwise it binds them again.
type alignment struct {
	// reads holds the databases whose tables the statement reads, if there are several or one may lag.
	// unread holds those of them that no step has reached yet.
	reads, unread mapping.Set
	// pure is true if the statement can be given up and repeated without a trace.
	pure bool
	// writes is true if the coming step writes.
	writes bool
	// cut is kept from the first step for as long as any database is unread.
	cut *commit.Cut
	// settingsForLock is set during a LOCK that must take no snapshot. It holds the settings that the LOCK depends on.
	settingsForLock *guc.Settings
	// idleClockStopped holds the databases whose idle-in-transaction timer has been stopped for this statement.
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
	s.tx.mayLag = mapping.Everywhere
	if s.isolation() == repeatableRead {
		s.OpenBlock()
		return s.takeSnapshots(reads)
	}
	s.endAlignment()
	if access != Pure {
		s.OpenBlock() // it may fail after it has run
	}
	s.alignment = alignment{reads: reads, unread: reads, pure: access == Pure}
	for db := range reads.All() { // connect first, so that no cut holds commits up during a wait for the pool
		if err := s.acquire(db); err != nil {
			return err
		}
	}
	return nil
}

// alignOne makes a read of one target see the commits that the transaction may have seen, or waited for, elsewhere.
func (s *Session) alignOne(one mapping.Set, access Access) error {
	tx := &s.tx
	lagging := tx.mayLag.Intersect(one).Without(mapping.Home) // home commits first
	tx.mayLag = tx.mayLag.Union(mapping.Everywhere.Minus(one))
	if lagging.Empty() || access == Writing || tx.alone || s.isolation() == serializable {
		return nil
	}
	guess := s.Commits.Guess(one)
	if guess != nil && access == Pure { // the mark can be read along with the rows
		s.alignment = alignment{reads: one, unread: one, pure: true}
		return nil
	}
	tx.mayLag = tx.mayLag.Minus(one)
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
	a := &s.alignment
	reads, writes := step.Databases.Intersect(a.reads), a.writes
	a.writes = false
	step.Utility = step.Utility || writes
	switch first := a.unread == a.reads; {
	case reads.Empty(), reads.Len() == 1 && a.unread.Empty(): // there is nothing to agree with
	case first && (reads != a.reads || step.Utility) && s.CanHoldSnapshots(a.pure):
		// Taking all the snapshots now is cheaper than holding commits up until the last step has its own.
		s.HoldSnapshots()
		all := a.reads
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

// newCut returns a cut for some databases. If mayGuess is true, it first tries for one that blocks no commit.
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
