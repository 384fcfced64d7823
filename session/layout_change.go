package session

import (
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// sweepPoll is how often a statement that waits in AwaitSweep looks at the layout.
const sweepPoll = 2 * time.Millisecond

// A layoutUse is what a transaction needs to go on while the layout changes.
type layoutUse struct {
	// ticket tells a change that the transaction is using the layout, so that it waits.
	ticket watch.Ticket
	// first is the layout of its first statement, which is no newer than any of its snapshots.
	first *mapping.Snapshot
	// checkedAt is the version of the layout under which its connections were last known to be alive.
	checkedAt int64
	// settings holds its SET statements, and unrepeatable is true if it has done anything else that a rollback would undo.
	settings     []byte
	unrepeatable bool
}

// Admit reports whether a statement that was planned by Layout may run. stops says whether a change's hold concerns the statement.
// If one does, Admit waits for it to end. After that, or if the layout has changed anyway, the statement must be planned again.
func (s *Session) Admit(stops func(*mapping.Hold) bool) (bool, error) {
	use := &s.tx.layoutUse
	admitted, err := s.Watcher.Admit(s.ctx, &use.ticket, stops)
	if !admitted || s.Watcher.Snapshot().Version != s.Layout.Version && s.tx.redefined.steps == nil {
		return false, err
	}
	if use.first == nil {
		use.first, use.checkedAt = s.Layout, s.Layout.Version
	}
	return true, s.checkNotEvicted()
}

var errEvicted = sqlerr.New(pgerrcode.SerializationFailure, "the transaction lost a connection while the layout changed",
	"Retry the transaction. A change ends those that keep it waiting while they are idle.")

// checkNotEvicted fails if a change of the layout has ended one of the transaction's connections.
// Without this check, COMMIT would meet the lost connection, and have to report that its outcome is unknown.
func (s *Session) checkNotEvicted() error {
	use := &s.tx.layoutUse
	if use.first == nil || use.checkedAt == s.Layout.Version {
		return nil
	}
	use.checkedAt = s.Layout.Version
	for db := range s.tx.enlisted.All() {
		if conn := s.Held(db); !conn.Busy() && conn.Do(backend.Command("")) != nil && conn.Broken() != nil {
			return errEvicted
		}
	}
	return nil
}

// SnapshotsPredateLayout reports whether the transaction's snapshots may be older than Layout.
func (s *Session) SnapshotsPredateLayout() bool {
	first := s.tx.layoutUse.first
	return first != nil && first != s.Layout && !s.SnapshotPerStatement()
}

// RequireUnmoved is for a transaction whose SnapshotsPredateLayout. It fails if the rows of a table that it needs have moved since.
func (s *Session) RequireUnmoved(needs func(mapping.Name) bool) error {
	for table, count := range s.Layout.Shifts {
		if s.tx.layoutUse.first.Shifts[table] != count && needs(table) {
			return errMoved(table)
		}
	}
	return nil
}

func errMoved(table mapping.Name) error {
	return sqlerr.New(pgerrcode.SerializationFailure,
		fmt.Sprintf("the rows of %s have moved since the transaction took its snapshots", table),
		"Retry the transaction.")
}

// AwaitSweep waits until the rows that a move has copied away from some targets are deleted there.
// Snapshots that were taken before still show them.
func (s *Session) AwaitSweep(table mapping.Name, dbs mapping.Set) error {
	for {
		now := s.Watcher.Snapshot()
		left := now.Strays[table].Intersect(dbs)
		switch down := left.Minus(now.Up); {
		case left.Empty() && !s.tx.alone && !s.SnapshotPerStatement():
			return errMoved(table)
		case left.Empty():
			return nil
		case !down.Empty():
			return mapping.ErrUnreachable(now.DatabaseName(down.Nth(0)), nil)
		}
		select {
		case <-time.After(sweepPoll):
		case <-s.ctx.Done():
			return s.Canceled()
		}
	}
}

// maxRepeatedSettings bounds the bytes of the SET statements that a change of the layout would repeat.
const maxRepeatedSettings = 4 << 10

// NoteSetting records a SET, which a change of the layout may have to repeat in another transaction.
func (s *Session) NoteSetting(sql []byte) {
	use := &s.tx.layoutUse
	if use.unrepeatable || len(use.settings)+len(sql) > maxRepeatedSettings || s.HasSavepoint() {
		use.unrepeatable = true
		return
	}
	use.settings = append(append(use.settings, sql...), "\n;"...)
}

// NoteUnrepeatable records a statement that a change of the layout could not repeat.
func (s *Session) NoteUnrepeatable() { s.tx.layoutUse.unrepeatable = true }

// takeImportedLayout records the layout that the imported snapshots show as the transaction's first, since rows may have moved after it.
func (s *Session) takeImportedLayout() error {
	then, err := backend.CallJSON[mapping.Layout](s.Held(mapping.Home).Conn,
		"SELECT pg_catalog.convert_to((shunt.layout() - 'placements')::pg_catalog.text, 'UTF8')")
	s.tx.layoutUse.first = &mapping.Snapshot{Shifts: then.ShiftCounts()}
	return err
}
