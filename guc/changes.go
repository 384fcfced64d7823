package guc

import "slices"

// A Change sets or resets one setting.
type Change struct {
	Name, Value string
	Reset       bool
}

// A Lifetime says how long a change lasts.
type Lifetime bool

// The lifetimes, as of SET and SET LOCAL.
const (
	ForSession     Lifetime = false
	ForTransaction Lifetime = true
)

// Changes is a list of changes, to be applied in order.
type Changes []Change

// Set adds a change.
func (c *Changes) Set(name, value string) { *c = append(*c, Change{Name: name, Value: value}) }

// identityNames say who the session is, in the order in which they must be set.
var identityNames = []string{"session_authorization", "role"}

// IsIdentity reports whether a setting says who the session is.
func IsIdentity(name string) bool { return slices.Contains(identityNames, name) }

// ChangesTo returns what turns a session with settings s into one with settings to.
func (s *Settings) ChangesTo(to *Settings) Changes {
	if s.Equal(to) {
		return nil
	}
	var changes Changes
	for name := range s.All {
		if _, kept := to.Get(name); !kept {
			changes = append(changes, Change{Name: name, Reset: true})
		}
	}
	for name, value := range to.All {
		if old, had := s.Get(name); !had || old != value {
			changes.Set(name, value)
		}
	}
	hasOwnRole := s.Value("role") == "none"
	mayBeRefused := func(c Change) bool { return !IsPlain(c.Name) && (!hasOwnRole || !IsCustom(c.Name)) }
	if slices.ContainsFunc(changes, mayBeRefused) {
		return changes.asLoginRole(to)
	}
	return changes
}

// asLoginRole has the changes made by the role that logged in, since one that the session has taken on may lack the right.
// The identity that to names is taken last.
func (c Changes) asLoginRole(to *Settings) (ordered Changes) {
	for _, name := range identityNames {
		ordered = append(ordered, Change{Name: name, Reset: true})
	}
	for _, change := range c {
		if !IsIdentity(change.Name) {
			ordered = append(ordered, change)
		}
	}
	for _, name := range identityNames {
		if value, ok := to.Get(name); ok {
			ordered.Set(name, value)
		}
	}
	return ordered
}
