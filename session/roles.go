package session

import (
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/roles"
)

type targetRole struct {
	db   mapping.Database
	name string
}

// provideRoles gives a target the roles that the session has taken on, which need not be any that its tables name.
func (s *Session) provideRoles(db mapping.Database, settings *guc.Settings) {
	for _, setting := range [...]string{"session_authorization", "role"} {
		name, _ := settings.Get(setting)
		if db == mapping.Home || name == "none" || name == s.login.Role || s.login.Role == "" {
			continue
		}
		role := targetRole{db, name}
		s.Cluster.mu.Lock()
		provided := s.providedRoles[role] >= s.Layout.Generation
		s.Cluster.mu.Unlock()
		// If it fails and the role is missing, taking it on says so.
		if provided || roles.Ensure(s.ctx, s.Watcher, db, name, func() (string, error) { return "", nil }) != nil {
			continue
		}
		s.Cluster.mu.Lock()
		if s.providedRoles == nil {
			s.providedRoles = map[targetRole]uint64{}
		}
		s.providedRoles[role] = s.Layout.Generation
		s.Cluster.mu.Unlock()
	}
}
