package pool

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"
)

// Settings holds the values of a session's settings, by their names in lower case. It is never modified.
// A nil *Settings is a server's defaults.
type Settings struct {
	values map[string]string
	id     unique.Handle[string]
	// Scope is the same for all Settings under which a statement's text means the same.
	Scope unique.Handle[string]
	// Reading is the same for all Settings under which its literals have the same values, too.
	Reading unique.Handle[string]
	// custom names the custom settings, apart from the router's.
	custom names
}

func (s *Settings) customNames() names {
	if s == nil {
		return names{}
	}
	return s.custom
}

// scopeNames are the settings that affect how a statement is analysed.
var scopeNames = []string{
	"search_path", "role", "session_authorization", "row_security",
	"standard_conforming_strings", "client_encoding", "transform_null_equals",
}

// inputNames are the settings that affect how a value is read.
var inputNames = []string{"datestyle", "timezone", "timezone_abbreviations", "intervalstyle", "lc_monetary", "array_nulls", "xmloption"}

// NewSettings takes over values.
func NewSettings(values map[string]string) *Settings {
	var all, scope, input []byte
	var custom []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		entry := name + "\x00" + values[name] + "\x00"
		if all = append(all, entry...); slices.Contains(scopeNames, name) {
			scope = append(scope, entry...)
		} else if slices.Contains(inputNames, name) {
			input = append(input, entry...)
		} else if strings.Contains(name, ".") && !strings.HasPrefix(name, "shunt.") {
			custom = append(custom, name)
		}
	}
	return &Settings{values, unique.Make(string(all)), unique.Make(string(scope)), unique.Make(string(scope) + string(input)), namesOf(custom)}
}

// With returns s with some other values. A nil one is left out.
func (s *Settings) With(changes map[string]*string) *Settings {
	values := maps.Clone(s.values)
	for name, value := range changes {
		if delete(values, name); value != nil {
			values[name] = *value
		}
	}
	return NewSettings(values)
}

// Equal reports whether two Settings have the same values.
func (s *Settings) Equal(other *Settings) bool {
	return s == other || s != nil && other != nil && s.id == other.id
}

// Get returns a setting's value, and whether it has one.
func (s *Settings) Get(name string) (string, bool) {
	if s == nil {
		return "", false
	}
	value, ok := s.values[name]
	return value, ok
}

// PrintsAlike reports whether values are written as the same text under two Settings.
func (s *Settings) PrintsAlike(other *Settings) bool {
	return s == other || !slices.ContainsFunc(outputNames, func(name string) bool { return s.values[name] != other.values[name] })
}

var outputNames = []string{"datestyle", "timezone", "intervalstyle", "extra_float_digits", "bytea_output", "lc_monetary"}

// PrintsExactly reports whether text written under s reads back as the same value.
func (s *Settings) PrintsExactly() bool {
	digits, _ := strconv.Atoi(s.values["extra_float_digits"])
	return strings.HasPrefix(s.values["datestyle"], "ISO") && s.values["intervalstyle"] != "sql_standard" && digits > 0
}

// Names returns the names of the settings, sorted.
func (s *Settings) Names() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.values))
}

// Changes is a list of settings' names and values, to be applied in order. A nil value resets.
type Changes [][2]*string

// Set adds a change.
func (c *Changes) Set(name, value string) { *c = append(*c, [2]*string{&name, &value}) }

// ChangesTo returns what turns a session with settings s into one with settings to.
// The role is given up first and taken last, since it may not be allowed to change the others.
func (s *Settings) ChangesTo(to *Settings) Changes {
	if s.Equal(to) {
		return nil
	}
	const user, role = "session_authorization", "role"
	changes := Changes{{new(user), nil}, {new(role), nil}}
	for _, name := range s.Names() {
		if _, kept := to.Get(name); !kept && name != user && name != role {
			changes = append(changes, [2]*string{&name, nil})
		}
	}
	for _, name := range to.Names() {
		value, _ := to.Get(name)
		if old, had := s.Get(name); (!had || old != value) && name != user && name != role {
			changes.Set(name, value)
		}
	}
	for _, name := range []string{user, role} {
		if value, ok := to.Get(name); ok {
			changes.Set(name, value)
		}
	}
	return changes
}

// Apply makes changes to a connection's settings, for the rest of its transaction if local.
func (c *Conn) Apply(changes Changes, local bool) error {
	if len(changes) == 0 {
		return nil
	}
	document, _ := json.Marshal(changes) // strings cannot fail
	flag := []byte{0}
	if local {
		flag[0] = 1
	}
	_, err := c.Call("SELECT shunt.apply_settings($1, $2)", document, flag)
	return err
}
