package session

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// sessionSettings is the session's state at home. The router interprets no SET: it lets home run
// whatever may change that state, and then asks home what the state is.
type sessionSettings struct {
	// initial is what RESET returns to, committed what outlasts the transaction, and current what is in force.
	initial, committed, current *guc.Settings
	// custom holds the names of the custom settings seen so far, which PostgreSQL does not list.
	custom []string
	// candidates holds what may be such names. Those that are not are dropped when the state is next read.
	candidates []string
	// reported holds the values that the client was last told, in the order of reportedNames.
	reported [len(reportedNames)]string
	// settingsStale is true if current may be out of date, and touched if the transaction may have changed anything.
	settingsStale, homeDirty bool
	// temporary is true while the session has temporary objects.
	temporary bool
	// private changes whenever what only this session can see of home's catalog does.
	private uint64
	// pinnedByCode holds the targets on which code has left something that pins. Home tells that by itself.
	pinnedByCode mapping.Set
	// unnamed and seeded hold the databases with state that cannot be read back, and so pins for good:
	// a setting whose name was computed, and the seed of random().
	unnamed, seeded mapping.Set
	// listener is nil unless the session has listened.
	listener *listener
}

// reportedNames are the settings that PostgreSQL keeps a client informed of.
var reportedNames = [...]string{
	"client_encoding", "standard_conforming_strings", "server_encoding", "application_name", "DateStyle",
	"default_transaction_read_only", "in_hot_standby", "integer_datetimes", "IntervalStyle", "is_superuser",
	"scram_iterations", "search_path", "server_version", "session_authorization", "TimeZone",
}

const (
	clientEncoding = iota
	standardStrings
	serverEncoding
)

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

// maxCandidates bounds the work of reading the state, and maxGuessSize that of guessing.
const maxCandidates, maxCandidateSize = 256, 128

var customName = regexp.MustCompile(`[A-Za-z_][\w$]*(\.[\w$]+)+`)

// ReportInitial tells the client the initial values of the reported settings.
func (s *Session) ReportInitial() {
	for i, name := range reportedNames {
		if s.reported[i] != "" || name == "application_name" {
			s.client.Parameter(name, s.reported[i])
		}
	}
}

func (s *Session) learnCustomNames(names ...string) {
	for _, name := range names {
		if name = strings.ToLower(name); isCustom(name) && !slices.Contains(s.custom, name) {
			s.custom = append(s.custom, name)
		}
	}
}

// NoteCandidateName notes a value that a statement may pass to set_config as a name.
func (s *Session) NoteCandidateName(value []byte) {
	if len(value) == 0 || len(value) > maxCandidateSize || len(s.candidates) == maxCandidates || len(customName.Find(value)) != len(value) {
		return
	}
	if name := strings.ToLower(string(value)); !s.knows(name) {
		s.candidates = append(s.candidates, name)
	}
}

// knows reports whether a name is among those by which the state is read.
func (s *Session) knows(name string) bool {
	return slices.Contains(s.custom, name) || slices.Contains(s.candidates, name)
}

func isCustom(name string) bool { return strings.Contains(name, ".") && !isRouters(name) }

// isRouters reports whether a setting would take a client past the twins' guards or the targets' fences.
func isRouters(name string) bool {
	return name == mapping.VersionSetting || name == mapping.GuardSetting
}

func errRoutersSetting(name string) error {
	return sqlerr.New(pgerrcode.InsufficientPrivilege, name+" is set only by the router", "Leave it as it is.")
}

func (s *Session) customNames() []byte {
	document, _ := json.Marshal(slices.DeleteFunc(append(append([]string{}, s.custom...), s.candidates...), isRouters)) // strings cannot fail
	return document
}

// Settings returns the settings in force, as of the last Scope.
func (s *Session) Settings() *guc.Settings { return s.current }

// StandardStrings reports whether backslashes in plain strings are just backslashes.
func (s *Session) StandardStrings() bool { return s.reported[standardStrings] != "off" }

// MarkDirty is called before a statement that may leave something behind in a database's session.
func (s *Session) MarkDirty(db mapping.Database) {
	if s.links[db].conn.State.DirtiedBy = s.id; db == mapping.Home {
		s.settingsStale, s.homeDirty = true, true
	}
}

// NoteCode is Touch for a statement whose code is known. Its values must have been offered to Guess.
func (s *Session) NoteCode(db mapping.Database, traces *catalog.Traces) error {
	names, here := traces.Sets, mapping.SetOf(db)
	if traces.Has(catalog.SetsSettings) {
		names = slices.Concat(names, s.candidates)
	}
	if i := slices.IndexFunc(names, isRouters); i >= 0 {
		s.candidates = slices.DeleteFunc(s.candidates, isRouters)
		return errRoutersSetting(names[i])
	}
	s.MarkDirty(db)
	s.learnCustomNames(traces.Sets...)
	if traces.Has(catalog.Deallocates) {
		s.links[db].conn.StopPreparing()
	}
	if traces.Has(catalog.SetsUnnamed) {
		s.tx.unnamed = s.tx.unnamed.Union(here)
	}
	if traces.Has(catalog.KeepsUnnamed) {
		s.unnamed = s.unnamed.Union(here)
	}
	if traces.Has(catalog.Seeds) {
		s.seeded = s.seeded.Union(here)
	}
	if db != mapping.Home && traces.Has(catalog.SetsSettings|catalog.Holds|catalog.Seeds) {
		s.tx.changed, s.tx.unfollowed = s.tx.changed.Union(here), s.tx.unfollowed.Union(here)
	}
	return nil
}

// Seeded reports whether the session has set the seed of random(), which must then be called at home.
func (s *Session) Seeded() bool { return s.seeded.Has(mapping.Home) }

// HasUnnamed reports whether the session may have settings whose names the router does not know.
func (s *Session) HasUnnamed() bool { return !s.unnamed.Union(s.tx.unnamed).Empty() }

// FindUnnamed looks for such settings under the given names, and under those that were offered to Guess.
func (s *Session) FindUnnamed(names []string) error {
	for _, name := range names {
		s.NoteCandidateName([]byte(name))
	}
	if s.candidates == nil {
		return nil
	}
	for db := range s.unnamed.Union(s.tx.unnamed).All() {
		if _, err := s.Conn(db); err != nil {
			return err
		}
		if err := s.NoteCode(db, &catalog.Traces{Signs: catalog.Holds}); err != nil {
			return err
		}
	}
	_, _, err := s.Scope()
	return err
}

// Scope returns what, besides the layout, decides what a statement means. Sessions whose scopes are equal share plans.
func (s *Session) Scope() (settings unique.Handle[string], private uint64, err error) {
	if s.settingsStale || !s.tx.unfollowed.Empty() {
		err = s.refreshSettings()
	}
	if s.temporary || s.tx.ranDDL || s.Seeded() {
		private = s.private
	}
	return s.current.Scope, private, err
}

func (s *Session) refreshSettings() error {
	if err := s.TakeSnapshots(); err != nil {
		return err
	}
	err := s.followTargets()
	if err == nil && s.settingsStale {
		err = s.readState()
	}
	if err == nil {
		s.candidates = nil
	}
	return err
}

func (s *Session) stateOf(db mapping.Database) (state serverState, err error) {
	document, err := s.links[db].conn.Call(stateQuery, s.customNames())
	if err == nil {
		err = json.Unmarshal(document, &state)
	}
	if err == nil && state.PassesGuards {
		err = errRoutersSetting(mapping.GuardSetting)
	}
	return state, err
}

func (s *Session) readState() error {
	state, err := s.stateOf(mapping.Home)
	if err != nil {
		return err
	}
	s.current, s.temporary, s.private, s.settingsStale = guc.New(state.Settings), state.Temporary, s.nextSerial(), false
	if s.candidates != nil {
		s.learnCustomNames(s.current.Names()...)
	}
	if conn := s.links[mapping.Home].conn; !conn.InTransaction() {
		s.committed, conn.State.Settings = s.current, s.current
		s.Pin(mapping.Home, state.Temporary || state.Pinned)
		s.listenOnTargets(state.Channels)
	}
	return nil
}

// settleSettings learns what the transaction that has just ended left behind.
func (s *Session) settleSettings(committed bool) {
	before, last := s.committed, s.current
	if s.homeDirty {
		if err := s.readState(); err != nil {
			s.lose(mapping.Home, err)
		}
	} else if committed && s.tx.settingsAtCommit != nil {
		s.committed = s.tx.settingsAtCommit
	}
	for db := range s.tx.changed.All() {
		if err := s.settleTarget(db, committed, before, last); err != nil {
			s.lose(db, err)
		}
	}
	s.current = s.committed
	s.ReportChanged()
	s.settingsStale, s.homeDirty, s.candidates = false, false, nil
}

// lose ends the session, since what it had in a database is not known.
func (s *Session) lose(db mapping.Database, cause error) {
	s.links[db].conn.Discard()
	s.lost = sqlerr.Fatal(cause)
}

// ReportChanged tells the client of the reported settings that have changed.
func (s *Session) ReportChanged() {
	if !s.homeDirty {
		s.reportDeferredSets()
		return
	}
	now := s.links[mapping.Home].conn.Reported()
	for i, name := range reportedNames {
		if value, ok := now[name]; ok {
			s.report(i, value)
		}
	}
}

func (s *Session) report(i int, value string) {
	if value != s.reported[i] {
		s.reported[i] = value
		s.client.Parameter(reportedNames[i], value)
	}
}

// CompleteReset completes RESET of one setting, or of all if name is empty. A pooled connection
// resets to the server's defaults, where the client expects the values that it started with.
func (s *Session) CompleteReset(name string, local bool) error {
	var changes guc.Changes
	for _, each := range s.initial.Names() {
		if each == name || name == "" && each != "role" && each != "session_authorization" {
			value, _ := s.initial.Get(each)
			changes.Set(each, value)
		}
	}
	if name == "" {
		changes.Set(mapping.VersionSetting, strconv.FormatInt(s.Layout.Version, 10))
	}
	return s.links[mapping.Home].conn.Apply(changes, local)
}
