package pool

import (
	"slices"
	"strings"
)

// Changes is a list of changes to settings, to be applied in order.
type Changes []change

type change struct {
	setting
	resets bool
}

// Set adds a change.
func (c *Changes) Set(name, value string) { *c = append(*c, change{setting: setting{name, value}}) }

// ChangesTo returns what turns a session with settings s into one with settings to.
// The role is given up first and taken last, if it may not be allowed to change the others.
func (s *Settings) ChangesTo(to *Settings) (changes Changes) {
	if s.Equal(to) {
		return nil
	}
	const user, role = "session_authorization", "role"
	for name := range s.all {
		if _, kept := to.Get(name); !kept {
			changes = append(changes, change{setting{name: name}, true})
		}
	}
	for name, value := range to.all {
		if old, had := s.Get(name); !had || old != value {
			changes.Set(name, value)
		}
	}
	ownRole := s.value(role) == "none"
	if !slices.ContainsFunc(changes, func(c change) bool { return !IsPlain(c.name) && (!ownRole || !strings.Contains(c.name, ".")) }) {
		return changes
	}
	changes = slices.DeleteFunc(changes, func(c change) bool { return c.name == user || c.name == role })
	changes = slices.Insert(changes, 0, change{setting{name: user}, true}, change{setting{name: role}, true})
	for _, name := range []string{user, role} {
		if value, ok := to.Get(name); ok {
			changes.Set(name, value)
		}
	}
	return changes
}

// The name and the value travel as UTF-8 bytes, so that client_encoding cannot change them.
// A server is spared a setting that only another version has.
const setConfig = "SELECT pg_catalog.set_config(pg_catalog.convert_from($1, 'UTF8'), pg_catalog.convert_from($2, 'UTF8'), $3) " +
	"WHERE pg_catalog.bytealike($1, '%.%') OR pg_catalog.pg_settings_get_flags(pg_catalog.convert_from($1, 'UTF8')) IS NOT NULL"

// QueueChanges has the next request make changes to the settings first, for the rest of its transaction if local.
func (c *Conn) QueueChanges(changes Changes, local bool) {
	flag := []byte{0}
	if local {
		flag[0] = 1
	}
	for _, change := range changes {
		value := []byte(change.value)
		if change.resets {
			value = nil
		}
		c.QueueCall(setConfig, []byte(change.name), value, flag)
	}
}

// Apply makes changes to the settings now.
func (c *Conn) Apply(changes Changes, local bool) error {
	if len(changes) == 0 {
		return nil
	}
	c.QueueChanges(changes, local)
	return c.Do(&Request{Simple: true})
}

// QueueCommitted has the next request run some statements and make some changes first, in a transaction of their own, so that
// they last whatever becomes of it. If they fail, the request does not run, and the connection is not used again.
func (c *Conn) QueueCommitted(statements []string, changes Changes) {
	if len(statements)+len(changes) == 0 {
		return
	}
	c.QueueCall("BEGIN")
	for _, sql := range statements {
		c.QueueCall(sql)
	}
	c.QueueChanges(changes, false)
	c.QueueCall("COMMIT")
	c.committing = c.queued
}
