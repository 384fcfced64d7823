package session

import (
	"maps"
	"slices"
	"strconv"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
)

// Code on a target can change the session too. Home stays the one place that has the session's settings,
// so what such code has set is brought there: for the transaction before the next statement, and for good once it ends.

// settingChanges holds the new values of some settings. One that is nil is reset.
type settingChanges = map[string]*string

// targetChanges returns how a target's settings differ from what it was told, and what they are.
func (s *Session) targetChanges(db mapping.Database, was connState) (changes settingChanges, state serverState, err error) {
	if state, err = s.stateOf(db); err != nil {
		return nil, state, err
	}
	if state.Version != strconv.FormatInt(was.version, 10) {
		return nil, state, errReservedSetting(mapping.VersionSetting)
	}
	changes = settingChanges{}
	for name, value := range state.Settings {
		old, had := was.settings.Get(name)
		targetsOwn := slices.Contains(state.Defaults, name) || isCustom(name) && !had && !s.knows(name)
		if !targetsOwn && (!had || old != value) {
			changes[name] = &value
			s.learnCustomNames(name)
		}
	}
	for _, name := range was.settings.Names() {
		if _, has := state.Settings[name]; !has || slices.Contains(state.Defaults, name) {
			changes[name] = nil
		}
	}
	return changes, state, nil
}

// applyAtHome applies a target's changes at home, where a reset means the value that the session began with.
func (s *Session) applyAtHome(changes settingChanges, lifetime guc.Lifetime) error {
	for name, value := range changes {
		if initial, ok := s.initial.Get(name); ok && value == nil {
			changes[name] = &initial
		}
	}
	s.MarkDirty(mapping.Home)
	return s.links[mapping.Home].conn.Apply(s.current.ChangesTo(s.current.With(changes)), lifetime)
}

// syncTargetSettings makes what code on targets has set hold for the rest of the transaction.
func (s *Session) syncTargetSettings() error {
	for db := range s.tx.unsyncedTargets.All() {
		l := &s.links[db]
		was := l.state()
		changes, _, err := s.targetChanges(db, was)
		if err != nil {
			return err
		}
		if len(changes) == 0 {
			continue
		}
		now, lifetime := was.settings.With(changes), guc.ForSession
		if s.tx.block {
			lifetime = guc.ForTransaction
			l.local = append(l.local, connState{settings: now, version: was.version, after: s.nextSerial()})
		} else {
			l.conn.State.Settings = now
		}
		if _, err := s.Conn(mapping.Home); err != nil {
			return err
		}
		if err := s.applyAtHome(changes, lifetime); err != nil {
			return err
		}
	}
	s.tx.unsyncedTargets = mapping.Set{}
	return nil
}

// settleTarget copies home the settings that code has left on a target. It runs after the transaction has ended and home's state
// has been read. before holds the session's settings at the start of the transaction, and last those at its end.
func (s *Session) settleTarget(db mapping.Database, committed bool, before, last *guc.Settings) error {
	known := &s.links[db].conn.State
	changes, state, err := s.targetChanges(db, connState{settings: known.Settings, version: known.Version})
	if err != nil {
		return err
	}
	known.Settings = known.Settings.With(changes)
	s.pinnedByCode = s.pinnedByCode.Without(db)
	if state.Temporary || state.Pinned {
		s.pinnedByCode = s.pinnedByCode.With(db)
	}
	s.Pin(db, s.pinnedByCode.Has(db)) // the state includes any held cursor
	maps.DeleteFunc(changes, func(name string, value *string) bool {
		atHome, defined := s.committed.Get(name)
		old, had := before.Get(name)
		if value != nil && *value == "" && !had { // a custom setting stays defined, as "", even after a rollback
			return defined
		}
		homeSetItLater := atHome != old && atHome == last.Value(name)
		return !committed || homeSetItLater
	})
	if len(changes) == 0 {
		return nil
	}
	if err := s.acquire(mapping.Home); err != nil {
		return err
	}
	s.current = s.committed
	if err := s.applyAtHome(changes, guc.ForSession); err != nil {
		return err
	}
	return s.readState()
}
