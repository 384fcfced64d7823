package session

import (
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/mapping"
)

// Encodings returns PostgreSQL's names for the client's encoding and the databases'. The client may not have been told yet.
func (s *Session) Encodings() (client, server string) {
	if s.homeDirty {
		return s.links[mapping.Home].conn.Reported()["client_encoding"], s.reported[serverEncoding]
	}
	return s.reported[clientEncoding], s.reported[serverEncoding]
}

// SameEncoding reports whether text passes between the client and the databases unchanged.
func (s *Session) SameEncoding() bool {
	client, server := s.Encodings()
	return client == server || client == "SQL_ASCII" || server == "SQL_ASCII"
}

// Charset returns the client's, which is nil for UTF-8.
func (s *Session) Charset() *charset.Charset { return charset.For(s.Encodings()) }

// Unicode reports whether the client's text passes as it is.
func (s *Session) Unicode() bool { return s.Charset() == nil }

// HomeVersion returns home's major version, which is the one that the client was told.
func (s *Session) HomeVersion() int {
	return backend.MajorVersion(s.reported[slices.Index(reportedNames[:], "server_version")])
}
