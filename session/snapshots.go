package session

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// snapshots is what a transaction above READ COMMITTED may read.
type snapshots struct {
	// fixed is true once a query may have run.
	fixed bool
	// taken is true once a REPEATABLE READ block has taken its snapshots, on the databases in on.
	// confined is true if confineSetting limited them to one.
	taken, confined bool
	on              mapping.Set
	// refused holds the errors of the targets that failed to give one.
	refused map[mapping.Database]error
}

// TakeSnapshots is called before anything that would take a snapshot, when it is not known which databases will be read.
// In a REPEATABLE READ block, the first call takes one on each.
func (s *Session) TakeSnapshots() error {
	s.tx.snapshots.fixed = true
	if !s.tx.block || s.tx.snapshots.taken || s.isolation() != repeatableRead {
		return nil
	}
	dbs, err := s.confinement()
	if err != nil {
		return err
	}
	s.tx.snapshots.confined = !dbs.Empty()
	if dbs.Empty() {
		dbs = s.reachable()
	}
	return s.takeSnapshots(dbs)
}

// reachable returns the databases that a statement could read now.
func (s *Session) reachable() (dbs mapping.Set) {
	if s.Layout.Enabled {
		for _, accepting := range s.Layout.Accepting {
			dbs = dbs.Union(accepting)
		}
	}
	return dbs.Intersect(s.Layout.Up).With(mapping.Home)
}

// confineSetting names the one database whose tables a REPEATABLE READ transaction uses. The others then pay nothing for it.
const confineSetting = "shunt.confine_to"

// confinement returns the database that confineSetting names, if any.
func (s *Session) confinement() (mapping.Set, error) {
	name := s.current.Value(confineSetting)
	if s.settingsStale && slices.Contains(s.custom, confineSetting) { // a query would take home's snapshot, and SHOW does not
		settings, err := s.showSettings(confineSetting)
		if err != nil {
			return mapping.Set{}, err
		}
		name = settings.Value(confineSetting)
	}
	switch {
	case name == "" || s.tx.alone:
		return mapping.Set{}, nil
	case name == "home":
		return mapping.SetOf(mapping.Home), nil
	}
	for db, target := range s.Layout.Targets {
		if target.Name == name {
			return mapping.SetOf(db), nil
		}
	}
	return mapping.Set{}, sqlerr.New(pgerrcode.InvalidParameterValue,
		fmt.Sprintf("%s names %q, which is not a target", confineSetting, name),
		"Set it to a name in shunt.targets, or to home, or reset it.")
}

// takeSnapshots has a REPEATABLE READ block take snapshots that agree, on some databases.
func (s *Session) takeSnapshots(dbs mapping.Set) error {
	s.tx.snapshots.taken, s.tx.snapshots.on = true, dbs
	err := s.alignSnapshots()
	if err != nil { // ROLLBACK TO cannot undo those that were taken
		s.tx.snapshots = snapshots{fixed: true, taken: true}
	}
	return err
}

func (s *Session) alignSnapshots() error {
	tx, dbs := &s.tx, s.tx.snapshots.on
	// The only way to a new snapshot is ROLLBACK and BEGIN, so a second try is possible only if that loses nothing.
	restartable := tx.enlisted.Empty() || tx.alone && tx.written.Union(tx.maybeWritten).Empty() && !s.homeDirty
	for db := range dbs.All() {
		err := s.acquire(db)
		if err == nil && !tx.enlisted.Has(db) {
			s.enlist(db)
		} else if err := s.deferFailure(db, err); err != nil {
			return err
		}
	}
	if dbs.Len() == 1 {
		_, err := s.Held(dbs.Nth(0)).Call("SELECT 1")
		return err
	}
	for attempt := range maxAttempts {
		if restartable {
			s.restart(tx.snapshots.on)
		}
		cut, err := s.newCut(tx.snapshots.on, restartable && attempt == 0)
		if err != nil {
			return err
		}
		admitted, err := s.snapshotUnder(cut)
		if cut.Confirm() && admitted || err != nil {
			return err
		}
		if !restartable {
			break
		}
	}
	return errUnaligned
}

// restart makes the databases that have run anything begin again.
func (s *Session) restart(dbs mapping.Set) {
	for db := range dbs.All() {
		if conn := s.Held(db); conn.InTransaction() {
			conn.Queue("ROLLBACK")
			s.enlist(db)
		}
	}
}

// snapshotUnder takes the snapshots, and reports whether a cut admits them all.
func (s *Session) snapshotUnder(cut *commit.Cut) (admitted bool, err error) {
	dbs := s.tx.snapshots.on
	for db := range dbs.All() {
		_ = s.Held(db).StartCall(commit.MarkQuery) // FinishCall repeats the error
	}
	admitted = true
	for db := range dbs.All() {
		mark, err := s.Held(db).FinishCall()
		if err == nil {
			admitted = cut.Admits(db, mark) && admitted
		} else if err := s.deferFailure(db, err); err != nil {
			return false, err
		}
	}
	return admitted, nil
}

// deferFailure drops a database that has failed from the transaction, which may never need it, and keeps the error for when it does.
// It returns the error if the transaction is known to need that database.
func (s *Session) deferFailure(db mapping.Database, cause error) error {
	tx := &s.tx
	needed := tx.snapshots.on.Len() == 1 || tx.alone || tx.snapshots.confined || tx.used.Has(db)
	if cause == nil || needed || s.Canceled() != nil {
		return cause
	}
	if db == mapping.Home && !errors.Is(cause, ErrNotSent) { // it may hold the transaction's settings
		return cause
	}
	if tx.enlisted.Has(db) {
		_ = s.Held(db).Do(backend.Command("ROLLBACK")) // a connection that this fails on is closed, to the same effect
	}
	if tx.snapshots.refused == nil {
		tx.snapshots.refused = map[mapping.Database]error{}
	}
	tx.snapshots.refused[db] = cause
	tx.enlisted, tx.snapshots.on = tx.enlisted.Without(db), tx.snapshots.on.Without(db)
	return nil
}
