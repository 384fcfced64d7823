// Package hba reads files in the format of pg_hba.conf and finds the rule for a client.
//
// A line means what it means to PostgreSQL, or the file is refused: none is skipped for being unknown.
package hba

import (
	"net/netip"
	"slices"
)

// Method is what a rule asks of a client.
type Method string

// The methods that a file may name.
const (
	Trust    Method = "trust"
	Reject   Method = "reject"
	SCRAM    Method = "scram-sha-256"
	MD5      Method = "md5"
	Password Method = "password"
)

// Client is what is known of a client before it has proved anything.
type Client struct {
	Addr     netip.Addr
	TLS      bool
	Database string
	Role     string
}

// File is a list of rules. It is immutable.
type File struct {
	rules []rule
}

// Match returns the method of the first rule that covers c, and whether there is one.
func (f *File) Match(c Client) (Method, bool) {
	c.Addr = c.Addr.Unmap().WithZone("")
	for _, r := range f.rules {
		if r.covers(c) {
			return r.method, true
		}
	}
	return "", false
}

type rule struct {
	overTLS, inClear bool // the transports covered; neither for a local line
	databases, roles field
	network          netip.Prefix // zero for all
	method           Method
}

func (r rule) covers(c Client) bool {
	return (c.TLS && r.overTLS || !c.TLS && r.inClear) &&
		(!r.network.IsValid() || r.network.Contains(c.Addr)) &&
		slices.ContainsFunc(r.databases, c.wantsDatabase) &&
		slices.ContainsFunc(r.roles, c.hasRole)
}

func (c Client) wantsDatabase(t token) bool {
	switch t.keyword() {
	case "all":
		return true
	case "sameuser":
		return c.Database == c.Role
	case "replication": // means replication connections, not a database of that name
		return false
	}
	return t.text == c.Database
}

func (c Client) hasRole(t token) bool {
	return t.keyword() == "all" || t.text == c.Role
}
