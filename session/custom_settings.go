package session

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// PostgreSQL does not list custom settings, such as app.tenant, so their values can only be asked for by name.
// The session learns those names from SET, from the code that it runs, and from any value that looks like one.

// maxCandidates bounds how many values are kept as possible names, and maxCandidateSize the length of each.
const maxCandidates, maxCandidateSize = 256, 128

var customName = regexp.MustCompile(`[A-Za-z_][\w$]*(\.[\w$]+)+`)

// isCustom reports whether a setting is one of the user's own.
func isCustom(name string) bool { return guc.IsCustom(name) && !isReserved(name) }

// isReserved reports whether only the router may set a setting. It could take a client past the twins' guards or the targets' fences.
func isReserved(name string) bool {
	return name == mapping.VersionSetting || name == mapping.GuardSetting
}

func errReservedSetting(name string) error {
	return sqlerr.New(pgerrcode.InsufficientPrivilege, name+" is set only by the router", "Leave it as it is.")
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
	if len(value) == 0 || len(value) > maxCandidateSize || len(s.candidates) == maxCandidates {
		return
	}
	if len(customName.Find(value)) != len(value) {
		return
	}
	if name := strings.ToLower(string(value)); !s.knows(name) {
		s.candidates = append(s.candidates, name)
	}
}

// knows reports whether a name is among those that are looked up when the session's state is read.
func (s *Session) knows(name string) bool {
	return slices.Contains(s.custom, name) || slices.Contains(s.candidates, name)
}

// customNames returns, as JSON, the names under which to look for custom settings.
func (s *Session) customNames() []byte {
	names := append(append([]string{}, s.custom...), s.candidates...)
	return backend.JSON(slices.DeleteFunc(names, isReserved))
}

// HasUnnamed reports whether the session may have settings whose names the router does not know.
func (s *Session) HasUnnamed() bool { return !s.unnamed.Union(s.tx.unnamed).Empty() }

// FindUnnamed looks for such settings under the given names, and under those that were given to NoteCandidateName.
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
