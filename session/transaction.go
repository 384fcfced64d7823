package session

import (
	"cmp"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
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
	first          mapping.Database
	clock          []byte
	// isolation is the level that was asked for, if one was.
	isolation string
	snapshots snapshots
	// behind holds the databases that may not yet show a commit that it has seen on another.
	behind mapping.Set
	// written holds the databases that were changed, and suspected those that ran code which might have changed them.
	written, maybeWritten mapping.Set
	wroteHome             bool // see WroteHome
	// changed holds the targets on which code may have changed the session, and unfollowed those that home has yet to follow.
	changed, unfollowed mapping.Set
	// unnamed holds the databases in which code may have set a setting whose name it computed.
	unnamed mapping.Set
	// deferredSets holds the SETs that came before home joined it, and lasting what they leave if it commits.
	deferredSets     []deferredSet
	settingsAtCommit *guc.Settings
	// ranDDL is true if it ran DDL, shared if others will see that, and layout if it called the router's procedures.
	ranDDL, ranSharedDDL, changesLayout bool
	redefined                           redefinitions
	layoutUse                           layoutUse
}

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
	if s.tx.alone = idle && alone; idle && !alone {
		s.OpenBlock()
	}
	s.endAlignment()
	if !s.tx.unfollowed.Empty() { // SET and SHOW ask for no Scope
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
	s.tx.block, s.tx.journal = true, append(s.tx.journal, entry)
	for db := range s.tx.enlisted.All() {
		s.links[db].conn.Queue(entry.sql)
	}
}

// InBlock reports whether the databases wait for a COMMIT.
func (s *Session) InBlock() bool { return s.tx.block }

// HasSavepoint reports whether the transaction could recover from an error.
func (s *Session) HasSavepoint() bool {
	return slices.ContainsFunc(s.tx.journal, func(e journalEntry) bool { return e.savepoint != "" })
}

// Sync commits an implicit transaction.
func (s *Session) Sync() error {
	var do effect
	if s.tx.state, do = s.tx.state.next(evSync); do == doCommit {
		return s.commit()
	}
	s.ReportChanged()
	return nil
}

// Fail is called after any error. Whatever the databases are still doing for the session is stopped.
func (s *Session) Fail() {
	var do effect
	s.tx.state, do = s.tx.state.next(evError)
	if do == doAbort && s.HasSavepoint() {
		s.stopRequests()
		s.undoSinceSavepoint()
		return
	}
	s.rollback()
}

// undoSinceSavepoint frees the locks taken since the last savepoint, as an error does in PostgreSQL.
func (s *Session) undoSinceSavepoint() {
	for _, entry := range slices.Backward(s.tx.journal) {
		if entry.savepoint != "" {
			_ = s.broadcast(s.tx.enlisted, "ROLLBACK TO "+quote.Ident(entry.savepoint)) // the client's own meets the same error
			return
		}
	}
}

func (s *Session) stopRequests() {
	s.endAlignment()
	for db := range s.held.All() {
		if s.links[db].conn.Busy() {
			s.onHeld((*pool.Conn).Cancel)
			break
		}
	}
	for db := range s.held.All() {
		_ = s.links[db].conn.Drain() // the first error has been reported
	}
}

// NoteWrite is called before a statement that changes a database, or if not certain, that may.
func (s *Session) NoteWrite(db mapping.Database, certain bool) {
	if s.tx.wroteHome = s.tx.wroteHome || db == mapping.Home; certain {
		s.tx.written, s.alignment.writes = s.tx.written.Union(mapping.SetOf(db)), true
	} else {
		s.tx.maybeWritten = s.tx.maybeWritten.Union(mapping.SetOf(db))
	}
}

// NoteDDL is called before DDL. It is shared unless it concerns only temporary objects.
func (s *Session) NoteDDL(shared bool) {
	s.tx.ranDDL, s.tx.ranSharedDDL = true, s.tx.ranSharedDDL || shared
}

// NoteLayoutChange is called before one of the router's procedures, whose work is done at commit.
func (s *Session) NoteLayoutChange() { s.tx.changesLayout = true }

// OwnsClock reports whether now() in a database gives the transaction's time. The first database enlisted keeps the clock.
func (s *Session) OwnsClock(db mapping.Database) bool {
	return s.tx.enlisted.Empty() || s.tx.first == db && (s.tx.block || s.tx.clock == nil)
}

// ClockKeeper returns the database whose now() is the transaction's time.
func (s *Session) ClockKeeper() mapping.Database { return s.tx.first }

// Clock returns the start of the transaction, as text.
func (s *Session) Clock() ([]byte, error) {
	if s.tx.clock != nil {
		return s.tx.clock, nil
	}
	conn, err := s.Conn(s.tx.first)
	if err == nil {
		s.tx.clock, err = conn.Call("SELECT shunt.exact_text(pg_catalog.now())")
	}
	return s.tx.clock, err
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

func (s *Session) rollback() {
	s.rollBackDatabases()
	s.end(false)
}

func (s *Session) rollBackDatabases() {
	s.stopRequests()
	var open mapping.Set
	for db := range s.tx.enlisted.All() {
		if conn := s.links[db].conn; s.tx.block || conn.InTransaction() {
			conn.OnNotice, open = s.onlyNotifications, open.Union(mapping.SetOf(db))
		}
	}
	_ = s.broadcast(open, "ROLLBACK") // a connection that this fails on is closed, to the same effect
	for db := range open.All() {
		s.links[db].conn.OnNotice = s.notice
	}
}

func (s *Session) end(committed bool) {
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
	if s.detour = nil; committed && s.tx.changesLayout {
		s.Replicas.Follow(s.ctx)
	}
	s.tx.layoutUse.ticket.Return()
	s.tx = transaction{state: s.tx.state, journal: s.tx.journal[:0]}
}
