package session

import (
	"unique"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// sessionSettings is the session's state at home. The router interprets no SET: it lets home run
// whatever may change that state, and then asks home what the state is.
type sessionSettings struct {
	// initial is what RESET returns to, committed what outlasts the transaction, and current what is in force.
	initial, committed, current *guc.Settings
	// settingsStale is true if current may be out of date. homeDirty is true if the transaction may have changed anything there.
	settingsStale, homeDirty bool
	// reported holds the values that the client was last told, in the order of reportedNames.
	reported [len(reportedNames)]string

	// custom holds the names of the custom settings seen so far, since PostgreSQL does not list them.
	custom []string
	// candidates holds what may be such names. Those that are not are dropped when the state is next read.
	candidates []string

	// temporary is true while the session has temporary objects.
	temporary bool
	// temporarySchema is then the OID of their schema, in binary.
	temporarySchema []byte
	// private changes whenever the session's own part of home's catalog may have: its temporary objects and uncommitted DDL.
	private uint64

	// pinnedByCode holds the targets on which code has left something that cannot follow the session. For home, serverState says so.
	pinnedByCode mapping.Set
	// unnamed holds the databases with a setting whose name code computed, and seeded those where it seeded random().
	// Neither can be read back, so these connections stay pinned for good.
	unnamed, seeded mapping.Set
	// listener is nil unless the session has listened.
	listener *listener
}

// serverState is what shunt.session_state gives.
type serverState struct {
	Settings map[string]string
	// Defaults names those that the session has not set.
	Defaults                        []string
	Channels                        []string
	Version                         string
	PassesGuards, Temporary, Pinned bool
}

const stateQuery = "SELECT shunt.session_state($1)"

// Settings returns the settings in force, as of the last Scope.
func (s *Session) Settings() *guc.Settings { return s.current }

// Scope returns what, besides the layout, decides what a statement means. Sessions whose scopes are equal share plans.
func (s *Session) Scope() (settings unique.Handle[string], private uint64, err error) {
	if s.settingsStale || !s.tx.unsyncedTargets.Empty() {
		err = s.refreshSettings()
	}
	if s.temporary || s.tx.ranDDL || s.Seeded() {
		private = s.private
	}
	return s.current.Scope, private, err
}

// refreshSettings brings current up to date with what code at home or on a target has set.
func (s *Session) refreshSettings() error {
	if err := s.TakeSnapshots(); err != nil {
		return err
	}
	err := s.syncTargetSettings()
	if err == nil && s.settingsStale {
		err = s.readState()
	}
	if err == nil {
		s.candidates = nil
	}
	return err
}

func (s *Session) stateOf(db mapping.Database) (serverState, error) {
	state, err := backend.CallJSON[serverState](s.links[db].conn.Conn, stateQuery, s.customNames())
	if err == nil && state.PassesGuards {
		err = errReservedSetting(mapping.GuardSetting)
	}
	return state, err
}

// readState asks home for the session's state. Outside a transaction, that is also what lasts.
func (s *Session) readState() error {
	state, err := s.stateOf(mapping.Home)
	if err != nil {
		return err
	}
	s.current = guc.New(state.Settings)
	s.settingsStale = false
	s.temporary = state.Temporary
	s.private = s.nextSerial()
	if s.candidates != nil {
		s.learnCustomNames(s.current.Names()...)
	}
	if conn := s.links[mapping.Home].conn; !conn.InTransaction() {
		s.committed, conn.State.Settings = s.current, s.current
		s.Pin(mapping.Home, state.Temporary || state.Pinned)
		s.listenOnTargets(state.Channels)
		return s.learnTemporarySchema()
	}
	return nil
}

// settleSettings learns what the transaction that has just ended left behind.
func (s *Session) settleSettings(committed bool) {
	before, last := s.committed, s.current
	if s.homeDirty {
		if err := s.readState(); err != nil {
			s.markLost(mapping.Home, err)
		}
	} else if committed && s.tx.settingsAtCommit != nil {
		s.committed = s.tx.settingsAtCommit
	}
	for db := range s.tx.changedTargets.All() {
		if err := s.settleTarget(db, committed, before, last); err != nil {
			s.markLost(db, err)
		}
	}
	s.current = s.committed
	s.ReportChanged()
	s.settingsStale, s.homeDirty = false, false
	s.candidates = nil
}

// markLost dooms the session, since its state in a database is no longer known.
func (s *Session) markLost(db mapping.Database, cause error) {
	s.links[db].conn.Discard()
	s.lost = sqlerr.Fatal(cause)
}

// CompleteReset completes RESET of one setting, or of all if name is empty. A pooled connection
// resets to the server's defaults, where the client expects the values that it started with.
func (s *Session) CompleteReset(name string, lifetime guc.Lifetime) error {
	var changes guc.Changes
	for each, value := range s.initial.All {
		if each == name || name == "" && !guc.IsIdentity(each) {
			changes.Set(each, value)
		}
	}
	if name == "" {
		s.addLayoutVersion(&changes)
	}
	return s.links[mapping.Home].conn.Apply(changes, lifetime)
}
