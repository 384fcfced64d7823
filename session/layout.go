package session

import (
	"cmp"

	"github.com/pgshunt/pgshunt/mapping"
)

// SetLayout makes a snapshot the session's Layout, with the uncommitted DDL of its own transaction applied.
func (s *Session) SetLayout(snapshot *mapping.Snapshot) {
	if steps := s.tx.redefined.steps; len(steps) > 0 {
		snapshot = snapshot.WithDefinitionsOf(steps[len(steps)-1].layout)
	}
	s.Layout = snapshot
}

// RefreshLayout makes sure that Layout is no older than what home has committed.
func (s *Session) RefreshLayout() error {
	version, err := s.versionAtHome()
	if err != nil || version <= s.Layout.Committed {
		return err
	}
	return s.reloadLayout()
}

// CatalogPredatesLayout reports whether the transaction's snapshot shows home's catalog as it was before the last change.
func (s *Session) CatalogPredatesLayout() bool {
	if s.SnapshotPerStatement() {
		return false
	}
	version, err := s.versionAtHome()
	return err == nil && version < s.Layout.Committed
}

func (s *Session) versionAtHome() (int64, error) {
	return Ask[int64](s, "SELECT shunt.layout_version()::text")
}

func (s *Session) reloadLayout() error {
	fresh, err := s.Watcher.Refresh(s.ctx)
	if err == nil {
		s.SetLayout(fresh)
	}
	return cmp.Or(s.Canceled(), err)
}
