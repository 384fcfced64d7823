package session

import (
	"cmp"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A transaction is begun on a database only when a statement needs that database.
type transaction struct {
	state txState
	// block is true if the databases get BEGIN and COMMIT. A lone statement needs neither.
	block bool
	// alone is true if it is one statement, which may have opened a block for its own sake.
	alone bool
	// journal holds the statements that bring a newly enlisted database to where the others are.
	journal []journalEntry
	// enlisted holds the databases on which it has begun, and used those of them that a statement has needed.
	enlisted, used mapping.Set
	// first is the database that was enlisted first, and clock its now(), once that has been asked for.
	first mapping.Database
	clock []byte

	// isolation is the level that was asked for, if one was.
	isolation string
	snapshots snapshots
	// mayLag holds the databases that may not yet show a commit that it has seen on another.
	mayLag mapping.Set

	// written holds the databases that were changed, and maybeWritten those that ran code which might have changed them.
	written, maybeWritten mapping.Set
	wroteHome             bool // see WroteHome

	// changedTargets holds those on which code may have changed the session's settings.
	// unsyncedTargets holds those of them whose changes have yet to be copied home.
	changedTargets, unsyncedTargets mapping.Set
	// unnamed holds the databases in which code may have set a setting whose name it computed.
	unnamed mapping.Set
	// deferredSets holds the SETs that came before home joined it, and settingsAtCommit what they leave if it commits.
	deferredSets     []deferredSet
	settingsAtCommit *guc.Settings

	// ranSharedDDL is true if other sessions will see its DDL, and changesLayout if it has called the router's procedures.
	ranDDL, ranSharedDDL, changesLayout bool
	redefined                           redefinitions
	layoutUse                           layoutUse
}

// A journalEntry is a statement on the transaction itself, which every database in it must have run.
type journalEntry struct {
	sql       string
	savepoint string
	written   mapping.Set // before the savepoint
	serial    uint64      // orders the savepoint among changes of settings
	// characteristic is true if AND CHAIN repeats it.
	characteristic bool
	isolation      string
}

var errFailed = sqlerr.New(pgerrcode.InFailedSQLTransaction,
	"current transaction is aborted, commands ignored until end of transaction block", "")

// Status returns the transaction's state as ReadyForQuery gives it.
func (s *Session) Status() byte { return "IITE"[s.tx.state] }

// Idle reports whether no transaction, not even an implicit one, is under way.
func (s *Session) Idle() bool { return s.tx.state == txIdle }

// Failed returns the error that statements get in a failed transaction, or nil.
func (s *Session) Failed() error {
	if s.tx.state == txFailed {
		return errFailed
	}
	return nil
}

// Start is called before each statement. It is alone if nothing follows it before the next Sync.
func (s *Session) Start(alone bool) error {
	idle := s.Idle()
	var do effect
	if s.tx.state, do = s.tx.state.next(evStatement); do == doReject {
		return errFailed
	}
	s.tx.alone = idle && alone
	if idle && !alone {
		s.OpenBlock()
	}
	s.endAlignment()
	if !s.tx.unsyncedTargets.Empty() { // Scope would do this, but SET and SHOW do not call it
		return s.refreshSettings()
	}
	return nil
}

// OpenBlock keeps the databases from committing, from now until the transaction ends.
func (s *Session) OpenBlock() {
	if !s.tx.block {
		s.begin(journalEntry{sql: "BEGIN"})
	}
}

func (s *Session) begin(entry journalEntry) {
	s.tx.block = true
	s.tx.journal = append(s.tx.journal, entry)
	for db := range s.tx.enlisted.All() {
		s.links[db].conn.Queue(entry.sql)
	}
}

// InBlock reports whether the databases wait for a COMMIT.
func (s *Session) InBlock() bool { return s.tx.block }

// Sync commits an implicit transaction.
func (s *Session) Sync() error {
	var do effect
	if s.tx.state, do = s.tx.state.next(evSync); do == doCommit {
		return s.commit()
	}
	s.ReportChanged()
	return nil
}

// broadcast runs a statement on some of the enlisted databases at once, and returns the first error.
func (s *Session) broadcast(dbs mapping.Set, sql string) error {
	request := backend.Command(sql)
	for db := range dbs.All() {
		_ = s.links[db].conn.Send(request) // Drain repeats the error
	}
	var first error
	for db := range dbs.All() {
		first = cmp.Or(first, s.links[db].conn.Drain())
	}
	return first
}

// end follows the commit or the rollback on the databases. It gives the connections back, and makes ready for the next transaction.
func (s *Session) end(done effect) {
	committed := done == doCommit
	// A lone statement may have committed some of its work before it failed.
	if s.tx.ranSharedDDL && (committed || !s.tx.block) {
		s.Watcher.DefinitionsChanged()
	}
	if s.tx.wroteHome {
		s.homeWrites.Add(1)
	}
	s.endAlignment()
	s.settleSettings(committed)
	s.releaseUnpinned()
	if committed {
		s.announce(s.tx.redefined)
	}
	s.offloaded = nil
	if committed && s.tx.changesLayout {
		s.Replicas.Follow(s.ctx)
	}
	s.tx.layoutUse.ticket.Return()
	s.tx = transaction{state: s.tx.state, journal: s.tx.journal[:0]}
}
