package session

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// Above READ COMMITTED, a transaction that begins with LOCK sees all that was committed before it got the lock. Any query
// of the router's would take the snapshot too early, so this file uses only SHOW and SET, which take none.

// lockSettings are those that a LOCK of qualified names depends on, in the order in which they can be set.
var lockSettings = [...]string{"session_authorization", "role", "lock_timeout", "statement_timeout"}

// BeginLock is called before a LOCK of some names, in place of Scope. Until EndLock, the session takes no snapshot that it can avoid.
func (s *Session) BeginLock(names []string) (err error) {
	if !s.tx.block || s.tx.snapshots.fixed || s.SnapshotPerStatement() {
		_, _, err = s.Scope()
		return err
	}
	if s.alignment.settingsForLock, err = s.showSettings(append(lockSettings[:], "search_path")...); err != nil {
		return err
	}
	return s.requireUnambiguousNames(names)
}

// EndLock is called after a LOCK. The next statement is compiled in the transaction, since the lock may keep others out.
func (s *Session) EndLock() { s.alignment.settingsForLock = nil }

// showSettings returns the session's settings, of which at least the named ones are up to date. It takes no snapshot.
func (s *Session) showSettings(names ...string) (*guc.Settings, error) {
	if !s.settingsStale {
		return s.current, nil
	}
	values := map[string]*string{}
	for _, name := range names {
		_, rows, err := s.Held(mapping.Home).Rows(backend.Command("SHOW " + name))
		if err != nil {
			return nil, err
		}
		values[name] = new(string(s.Charset().Decode(rows[0][0])))
	}
	return s.current.With(values), nil
}

// sendLockSettings gives a target's connection the settings that LOCK depends on.
func (s *Session) sendLockSettings(db mapping.Database) {
	l, values := &s.links[db], map[string]*string{}
	was := l.state()
	s.provideRoles(db, s.alignment.settingsForLock)
	for _, name := range lockSettings {
		old := was.settings.Value(name)
		if value, ok := s.alignment.settingsForLock.Get(name); ok && (value != old || len(values) > 0) { // a new user resets the role
			l.conn.Queue("SET LOCAL " + name + " = " + quote.Literal(value))
			values[name] = &value
		}
	}
	l.local = append(l.local, connState{settings: was.settings.With(values), version: was.version, after: s.nextSerial()})
}
