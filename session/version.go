package session

import "slices"

// ServerVersion returns the version that the client was told, which is home's.
func (s *Session) ServerVersion() string {
	return s.reported[slices.Index(reportedNames[:], "server_version")]
}
