package session

import (
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/replica"
)

// A link is the session's state for one database.
type link struct {
	config *pgconn.Config
	group  *pool.Group
	// conn is the connection held, or else the last one, which is preferred next time.
	conn   *pool.Conn
	pinned bool
	// local holds the changes of settings that last until the transaction, or a savepoint before them, is rolled back.
	local []connState
	// sequences is nil until the session uses one in this database.
	sequences *sequences
	// standbyGroups holds the groups for the replicas that the session has used.
	standbyGroups map[*replica.Standby]*pool.Group
}

// A connState is what a target's connection has been told: the settings and the layout's version.
type connState struct {
	settings *guc.Settings
	version  int64
	after    uint64 // above the serial of every earlier savepoint
}

func (l *link) state() connState {
	if len(l.local) > 0 {
		return l.local[len(l.local)-1]
	}
	return connState{settings: l.conn.State.Settings, version: l.conn.State.Version}
}

// Conn returns the transaction's connection to a database, with the session's settings in force.
func (s *Session) Conn(db mapping.Database) (*pool.Conn, error) {
	if err := s.Canceled(); err != nil {
		return nil, err
	}
	if err := s.acquire(db); err != nil {
		return nil, err
	}
	if !s.tx.enlisted.Has(db) {
		s.enlist(db)
	}
	s.tx.used = s.tx.used.With(db)
	s.stopOtherIdleClocks(db)
	switch {
	case db == mapping.Home: // where settings change in the first place
	case s.alignment.settingsForLock != nil:
		s.sendLockSettings(db)
	default:
		s.limitLockWait(db)
		s.sendSettings(db)
	}
	return s.links[db].conn, nil
}

// sendSettings sends a target the settings that have changed since it joined the transaction. In a block they are
// set locally, and the connection gets the lasting ones when it is next acquired.
func (s *Session) sendSettings(db mapping.Database) {
	l := &s.links[db]
	was := l.state()
	if was.settings.Equal(s.current) && was.version == s.Layout.Version {
		return
	}
	s.provideRoles(db, s.current)
	changes := was.settings.ChangesTo(s.current)
	if was.version != s.Layout.Version {
		s.addLayoutVersion(&changes)
	}
	if s.tx.block {
		l.conn.QueueChanges(changes, guc.ForTransaction)
		l.local = append(l.local, connState{settings: s.current, version: s.Layout.Version, after: s.nextSerial()})
	} else {
		l.conn.QueueCommitted(nil, changes)
		l.conn.State.Settings, l.conn.State.Version = s.current, s.Layout.Version
	}
	l.conn.FlushEncoding(s.current)
}

// addLayoutVersion adds the setting that tells a database the session's layout version, so that its fences can refuse an old one.
func (s *Session) addLayoutVersion(changes *guc.Changes) {
	changes.Set(mapping.VersionSetting, strconv.FormatInt(s.Layout.Version, 10))
}

// Held returns the connection that the session has to a database, or nil.
func (s *Session) Held(db mapping.Database) *pool.Conn {
	if !s.held.Has(db) {
		return nil
	}
	return s.links[db].conn
}

// Enlisted returns the databases that are in the transaction.
func (s *Session) Enlisted() mapping.Set { return s.tx.enlisted }

// enlist makes a database join the transaction. It queues the journal, which then runs ahead of the next request.
func (s *Session) enlist(db mapping.Database) {
	l := &s.links[db]
	if s.tx.enlisted.Empty() {
		s.tx.first = db
	}
	s.tx.enlisted = s.tx.enlisted.With(db)
	l.local = nil
	if !s.tx.block || len(s.tx.journal) == 0 {
		return
	}
	l.conn.QueueCall(s.tx.journal[0].sql) // BEGIN, which is worth keeping prepared
	if db == mapping.Home {
		s.replayDeferredSets(l.conn)
	}
	for _, entry := range s.tx.journal[1:] {
		l.conn.Queue(entry.sql)
	}
}

// acquire acquires a connection to a database, unless the session has one.
func (s *Session) acquire(db mapping.Database) error {
	if s.held.Has(db) {
		return nil
	}
	group, err := s.group(db)
	if err != nil {
		return err
	}
	l := &s.links[db]
	conn, err := group.Acquire(s.ctx, pool.Want{Preferred: l.conn, Settings: s.current, Overdraft: s.overdraft(db)})
	if err != nil {
		return err
	}
	s.mu.Lock()
	l.conn = conn
	s.held = s.held.With(db)
	if s.onStandby(db) {
		s.standbys = s.standbys.With(db)
	}
	s.mu.Unlock()
	if !conn.State.Settings.Equal(s.committed) {
		s.provideRoles(db, s.committed)
	}
	s.prepareConn(conn, s.committed)
	conn.OnNotice = s.notice
	return nil
}

// A session that holds connections or locks may be what the pool's other users are waiting for. So it opens a connection
// beyond the pool's size, an overdraft, once it has waited this long.
const (
	// shortOverdraft is for one that takes connections out of order, which can deadlock on the pools alone.
	shortOverdraft = 100 * time.Millisecond
	// transactionOverdraft is for one that may hold a transaction's locks, and pinnedOverdraft for one that may hold a session's.
	transactionOverdraft, pinnedOverdraft = time.Second, 5 * time.Second
)

// overdraft returns how long to wait for a connection before going beyond the pool's size, or zero for never.
func (s *Session) overdraft(db mapping.Database) time.Duration {
	pinned := false
	for other := range s.held.All() {
		if s.links[other].pinned {
			pinned = true
		} else if other > db {
			return shortOverdraft
		}
	}
	switch {
	case !s.tx.used.Empty():
		return transactionOverdraft
	case pinned:
		return pinnedOverdraft
	}
	return 0
}

// resetStatements ends all that another client's code may have left in a server's session. Prepared statements stay.
var resetStatements = []string{
	"CLOSE ALL", "SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE", "RESET ALL", "UNLISTEN *",
	"SELECT pg_catalog.pg_advisory_unlock_all()", "DISCARD TEMP", "DISCARD SEQUENCES",
}

// prepareConn gives a connection some settings of the session's, and rids it of what another session has left.
// That goes along with its next request. The connection must be in no transaction.
func (s *Session) prepareConn(conn *pool.Conn, settings *guc.Settings) {
	state := &conn.State
	var first []string
	if state.DirtiedBy != 0 && state.DirtiedBy != s.id {
		first = resetStatements
		*state = pool.SessionState{}
	}
	changes := state.Settings.ChangesTo(settings)
	if state.Settings == nil || state.Version != s.Layout.Version {
		s.addLayoutVersion(&changes)
	}
	state.Settings, state.Version = settings, s.Layout.Version
	conn.QueueCommitted(first, changes)
	conn.FlushEncoding(settings)
}
