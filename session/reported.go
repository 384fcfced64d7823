package session

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/mapping"
)

// reportedNames are the settings that PostgreSQL keeps a client informed of.
var reportedNames = [...]string{
	clientEncoding: "client_encoding", standardStrings: "standard_conforming_strings",
	serverEncoding: "server_encoding", serverVersion: "server_version",
	"application_name", "DateStyle", "default_transaction_read_only", "in_hot_standby", "integer_datetimes",
	"IntervalStyle", "is_superuser", "scram_iterations", "search_path", "session_authorization", "TimeZone",
}

// The positions of those that the router reads itself.
const (
	clientEncoding = iota
	standardStrings
	serverEncoding
	serverVersion
)

// ReportInitial tells the client the initial values of the reported settings.
func (s *Session) ReportInitial() {
	for i, name := range reportedNames {
		if s.reported[i] != "" || name == "application_name" {
			s.client.Parameter(name, s.reported[i])
		}
	}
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

// StandardStrings reports whether backslashes in plain strings are just backslashes.
func (s *Session) StandardStrings() bool { return s.reported[standardStrings] != "off" }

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
	return backend.MajorVersion(s.reported[serverVersion])
}
