package session

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/replica"
	"github.com/pgshunt/pgshunt/reshape/roles"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A link is the session's tie to one database.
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

// connState is what a target's connection has been told.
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

// ErrNotSent wraps the failure to get a connection. Nothing of the statement has reached that database.
var ErrNotSent = errors.New("no connection")

// Conn returns the transaction's connection to a database, with the session's settings in force.
func (s *Session) Conn(db mapping.Database) (*pool.Conn, error) {
	if err := s.Canceled(); err != nil {
		return nil, err
	}
	if err := s.acquire(db); err != nil {
		return nil, err
	}
	l := &s.links[db]
	if !s.tx.enlisted.Has(db) {
		s.enlist(db)
	}
	s.tx.used = s.tx.used.Union(mapping.SetOf(db))
	s.stopOtherIdleClocks(db)
	if s.alignment.locking != nil && db != mapping.Home {
		s.sendLockSettings(db)
		return l.conn, nil
	}
	s.limitLockWait(db)
	was := l.state()
	if db == mapping.Home || was.settings.Equal(s.current) && was.version == s.Layout.Version {
		return l.conn, nil
	}
	// Home is where settings change. Targets follow for the rest of the transaction, and catch up when next acquired.
	s.provideRoles(db, s.current)
	changes := was.settings.ChangesTo(s.current)
	if was.version != s.Layout.Version {
		changes.Set(mapping.VersionSetting, strconv.FormatInt(s.Layout.Version, 10))
	}
	if s.tx.block {
		l.conn.QueueChanges(changes, true)
		l.local = append(l.local, connState{s.current, s.Layout.Version, s.nextSerial()})
	} else {
		l.conn.QueueCommitted(nil, changes)
		l.conn.State.Settings, l.conn.State.Version = s.current, s.Layout.Version
	}
	l.conn.FlushEncoding(s.current)
	return l.conn, nil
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

func (s *Session) enlist(db mapping.Database) {
	l := &s.links[db]
	if s.tx.enlisted.Empty() {
		s.tx.first = db
	}
	s.tx.enlisted = s.tx.enlisted.Union(mapping.SetOf(db))
	l.local = nil
	if !s.tx.block {
		return
	}
	for i, entry := range s.tx.journal {
		if i > 0 {
			l.conn.Queue(entry.sql)
		} else if l.conn.QueueCall(entry.sql); db == mapping.Home {
			s.replayDeferredSets(l.conn)
		}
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
	if l.conn, s.held = conn, s.held.Union(mapping.SetOf(db)); s.onStandby(db) {
		s.standbys = s.standbys.Union(mapping.SetOf(db))
	}
	s.mu.Unlock()
	if !conn.State.Settings.Equal(s.committed) {
		s.provideRoles(db, s.committed)
	}
	s.prepareConn(conn, s.committed)
	conn.OnNotice = s.notice
	return nil
}

// overdraft returns how long to wait for a connection before going beyond the pool's size, or zero for never.
// Those who take connections in ascending order cannot deadlock on the pools alone, but they can with a lock as well.
func (s *Session) overdraft(db mapping.Database) time.Duration {
	for other := range s.held.All() {
		if other > db && !s.links[other].pinned {
			return 100 * time.Millisecond
		}
	}
	if !s.tx.used.Empty() {
		return time.Second
	}
	for other := range s.held.All() {
		if s.links[other].pinned { // it may have a session lock
			return 5 * time.Second
		}
	}
	return 0
}

func (s *Session) link(db mapping.Database) *link {
	if int(db) >= len(s.links) {
		s.mu.Lock()
		s.links = append(s.links, make([]link, int(db)+1-len(s.links))...)
		s.mu.Unlock()
	}
	l, config, name := &s.links[db], s.Home, "home"
	if db != mapping.Home {
		config = s.Layout.Targets[db].Config
	}
	if l.config != config {
		if db != mapping.Home {
			name = fmt.Sprintf("target %q", s.Layout.DatabaseName(db))
		}
		dial := s.dialer(s.login, db, s.Layout.DatabaseName(db), config)
		l.config, l.group = config, s.Pool.Group(pool.Key{Database: config, Login: s.login.Key}, name, dial)
	}
	return l
}

// dialer returns how a login connects to a database. A role that home got after its tables were placed is made on demand.
func (c *Cluster) dialer(who Login, db mapping.Database, name string, config *pgconn.Config) pool.Dialer {
	return func(ctx context.Context) (*pgconn.HijackedConn, error) {
		conn, err := who.Dial(ctx, config)
		newVerifier := func() (string, error) { return who.NewVerifier(ctx, c.Home) }
		refusal, refused := errors.AsType[*pgconn.PgError](err)
		if refused && strings.HasPrefix(refusal.Code, "28") && db != mapping.Home && who.Role != "" &&
			roles.Ensure(ctx, c.Watcher, db, who.Role, newVerifier) == nil {
			conn, err = who.Dial(ctx, config)
			refusal, refused = errors.AsType[*pgconn.PgError](err)
		}
		switch {
		case err == nil:
			if db != mapping.Home {
				c.Commits.CatchUp(ctx, db)
			}
			return conn, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case refused && !pgerrcode.IsOperatorIntervention(refusal.Code):
			return nil, sqlerr.New(refusal.Code, fmt.Sprintf("%s refused the connection: %s", name, refusal.Message), refusal.Hint)
		}
		c.Watcher.ReportDown(db)
		return nil, errors.Join(ErrNotSent, mapping.ErrUnreachable(name, err))
	}
}

// reset ends all that another client's code may have left in a server's session. Prepared statements stay.
var reset = []string{
	"CLOSE ALL", "SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE", "RESET ALL", "UNLISTEN *",
	"SELECT pg_catalog.pg_advisory_unlock_all()", "DISCARD TEMP", "DISCARD SEQUENCES",
}

// prepareConn gives a connection that is in no transaction some settings of the session's, and nothing of another's, along with its next request.
func (s *Session) prepareConn(conn *pool.Conn, settings *guc.Settings) {
	residue := &conn.State
	var first []string
	if residue.DirtiedBy != 0 && residue.DirtiedBy != s.id {
		first, *residue = reset, pool.SessionState{}
	}
	changes := residue.Settings.ChangesTo(settings)
	if residue.Settings == nil || residue.Version != s.Layout.Version {
		changes.Set(mapping.VersionSetting, strconv.FormatInt(s.Layout.Version, 10))
	}
	residue.Settings, residue.Version = settings, s.Layout.Version
	conn.QueueCommitted(first, changes)
	conn.FlushEncoding(settings)
}

func (s *Session) release(db mapping.Database) {
	s.disown(db)
	s.links[db].conn.Release()
}

// disown makes a connection no longer the session's. No cancel of the session's reaches it afterwards.
func (s *Session) disown(db mapping.Database) {
	s.mu.Lock()
	s.held, s.standbys = s.held.Minus(mapping.SetOf(db)), s.standbys.Minus(mapping.SetOf(db))
	s.mu.Unlock()
	s.links[db].pinned = false
}

// releaseUnpinned gives back the connections that nothing pins.
func (s *Session) releaseUnpinned() {
	for db := range s.held.All() {
		l := &s.links[db]
		if lost := l.conn.Broken(); l.pinned && lost != nil {
			s.lost = sqlerr.Fatal(lost)
		}
		if l.pinned && s.lost == nil {
			continue
		}
		s.leaveSequences(db)
		if l.pinned { // what pinned it must not reach another client
			l.conn.Discard()
		} else if !s.committed.SameCustomNames(l.conn.State.Settings) { // the next holder must know which custom settings are defined
			s.prepareConn(l.conn, s.committed)
		}
		s.release(db)
	}
}

// Pin says whether the session keeps its connection to a database between transactions. What code has left there may do so anyway.
func (s *Session) Pin(db mapping.Database, pinned bool) {
	if s.links[db].pinned = pinned || s.pinnedByCode.Union(s.unnamed).Union(s.seeded).Has(db); s.links[db].pinned {
		s.links[db].conn.Detach()
	}
}

// Consult lends a connection to home that sees what the session sees, for questions that must leave no trace:
// whatever ask does is rolled back, and its failure does not fail the transaction.
func (s *Session) Consult(ask func(*pool.Conn) error) error {
	if s.alignment.locking != nil && s.tx.enlisted.Has(mapping.Home) {
		return s.consultOnSpareConn(ask)
	}
	borrowed := !s.held.Has(mapping.Home)
	if err := s.acquire(mapping.Home); err != nil {
		return err
	}
	conn := s.links[mapping.Home].conn
	conn.OnNotice = s.onlyNotifications
	defer func() {
		if conn.OnNotice = s.notice; borrowed {
			s.release(mapping.Home)
		}
	}()
	if !s.tx.enlisted.Has(mapping.Home) && s.tx.deferredSets != nil {
		s.prepareConn(conn, s.current)
		defer s.prepareConn(conn, s.committed)
	}
	if !s.tx.enlisted.Has(mapping.Home) || !s.tx.block {
		return ask(conn)
	}
	if err := s.TakeSnapshots(); err != nil {
		return err
	}
	conn.Queue("SAVEPOINT pgshunt")
	err := ask(conn)
	return errors.Join(err, conn.Do(backend.Command("ROLLBACK TO pgshunt; RELEASE pgshunt")))
}

// Ask is Consult for one of the router's own queries, which gives a JSON document. NULL gives the zero value.
func Ask[T any](s *Session, sql string, params ...[]byte) (answer T, err error) {
	err = s.Consult(func(conn *pool.Conn) (err error) {
		answer, err = backend.CallJSON[T](conn.Conn, sql, params...)
		return err
	})
	return answer, err
}
