package session

import (
	"cmp"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	repeatableRead = "repeatable read"
	serializable   = "serializable"
)

func (s *Session) isolation() string {
	return cmp.Or(s.tx.isolation, s.committed.Isolation)
}

// CanHoldSnapshots reports whether the current statement's requests to one database could all share a snapshot.
// They do above READ COMMITTED, and a statement that is its own transaction and only reads can be raised to that level.
func (s *Session) CanHoldSnapshots(onlyReads bool) bool {
	return !s.SnapshotPerStatement() || !s.tx.block && onlyReads
}

// HoldSnapshots makes those requests share a snapshot. CanHoldSnapshots must have said that they can.
func (s *Session) HoldSnapshots() {
	if !s.SnapshotPerStatement() {
		s.OpenBlock()
		return
	}
	s.tx.isolation = repeatableRead
	s.begin(journalEntry{sql: "BEGIN ISOLATION LEVEL REPEATABLE READ"})
}

// checkIsolation refuses the tables of some databases if the isolation level cannot be upheld with them.
func (s *Session) checkIsolation(dbs mapping.Set) error {
	snap := &s.tx.snapshots
	switch missing := dbs.Minus(snap.on); {
	case s.isolation() == serializable:
		if dbs = dbs.Union(snap.on); dbs.Len() > 1 {
			return s.errSerializable(dbs)
		}
		snap.on = dbs
	case !snap.taken || missing.Empty() || s.tx.alone:
	case snap.confined:
		return sqlerr.Unsupported(
			fmt.Sprintf("the transaction is confined to %s, and this statement needs %s", s.nameOf(snap.on), s.nameOf(missing)),
			"Run RESET "+confineSetting+" before the transaction.")
	default:
		return cmp.Or[error](snap.refused[missing.Nth(0)], sqlerr.New(pgerrcode.SerializationFailure,
			fmt.Sprintf("the transaction got no snapshot on %s when it began", s.nameOf(missing)), "Retry the transaction."))
	}
	return nil
}

func (s *Session) nameOf(dbs mapping.Set) string { return s.Layout.DatabaseName(dbs.Nth(0)) }

func (s *Session) errSerializable(dbs mapping.Set) error {
	return sqlerr.Unsupported(
		fmt.Sprintf("a SERIALIZABLE transaction cannot use both %s and %s", s.nameOf(dbs), s.Layout.DatabaseName(dbs.Nth(1))),
		"Place the tables together, or use REPEATABLE READ with SELECT ... FOR UPDATE.")
}

// SnapshotPerStatement reports whether each statement takes a new snapshot, as under READ COMMITTED.
func (s *Session) SnapshotPerStatement() bool {
	return s.isolation() != repeatableRead && s.isolation() != serializable
}
