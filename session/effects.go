package session

import (
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
)

// NoteWrite is called before a statement that changes a database.
func (s *Session) NoteWrite(db mapping.Database) {
	s.tx.wroteHome = s.tx.wroteHome || db == mapping.Home
	s.tx.written = s.tx.written.With(db)
	s.alignment.writes = true
}

// NotePossibleWrite is called before a statement whose code may change a database. The commit finds out whether it did.
func (s *Session) NotePossibleWrite(db mapping.Database) {
	s.tx.wroteHome = s.tx.wroteHome || db == mapping.Home
	s.tx.maybeWritten = s.tx.maybeWritten.With(db)
}

// NoteDDL is called before DDL. It is shared unless it concerns only temporary objects.
func (s *Session) NoteDDL(shared bool) {
	s.tx.ranDDL = true
	s.tx.ranSharedDDL = s.tx.ranSharedDDL || shared
}

// NoteLayoutChange is called before one of the router's procedures, whose work is done at commit.
func (s *Session) NoteLayoutChange() { s.tx.changesLayout = true }

// NoteRoleChange is called before a statement on roles, which the targets follow once it has committed.
func (s *Session) NoteRoleChange() { s.tx.redefined.roles = true }

// MarkDirty is called before a statement that may leave something behind in a database's session.
func (s *Session) MarkDirty(db mapping.Database) {
	s.links[db].conn.State.DirtiedBy = s.id
	if db == mapping.Home {
		s.settingsStale, s.homeDirty = true, true
	}
}

// NoteCode is MarkDirty for a statement whose code is known. Its values must have been given to NoteCandidateName.
func (s *Session) NoteCode(db mapping.Database, traces *catalog.Traces) error {
	names := traces.Sets
	if traces.Has(catalog.SetsSettings) {
		names = slices.Concat(names, s.candidates)
	}
	if i := slices.IndexFunc(names, isReserved); i >= 0 {
		s.candidates = slices.DeleteFunc(s.candidates, isReserved)
		return errReservedSetting(names[i])
	}
	s.MarkDirty(db)
	s.learnCustomNames(traces.Sets...)
	if traces.Has(catalog.Deallocates) {
		s.links[db].conn.StopPreparing()
	}
	if traces.Has(catalog.SetsUnnamed) {
		s.tx.unnamed = s.tx.unnamed.With(db)
	}
	if traces.Has(catalog.KeepsUnnamed) {
		s.unnamed = s.unnamed.With(db)
	}
	if traces.Has(catalog.Seeds) {
		s.seeded = s.seeded.With(db)
	}
	if db != mapping.Home && traces.Has(catalog.SetsSettings|catalog.Holds|catalog.Seeds) {
		s.tx.changedTargets = s.tx.changedTargets.With(db)
		s.tx.unsyncedTargets = s.tx.unsyncedTargets.With(db)
	}
	return nil
}

// Seeded reports whether the session has set the seed of random(), which must then be called at home.
func (s *Session) Seeded() bool { return s.seeded.Has(mapping.Home) }
