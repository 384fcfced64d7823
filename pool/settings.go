package pool

import (
	"slices"
	"strconv"
	"strings"
	"unique"
)

// Settings holds the values of a session's settings, by their names in lower case. It is never modified.
// A nil *Settings is a server's defaults.
type Settings struct {
	// id has a zero byte and then name=value for each, in order. Sessions with equal settings so share their memory.
	id unique.Handle[string]
	// Isolation is the level of a transaction that asks for none.
	Isolation string
	// Scope is the same for all Settings under which a statement's text means the same.
	Scope Scope
	// Reading is the same for all Settings under which its literals have the same values, too.
	Reading unique.Handle[string]
	// custom names the custom settings, apart from the router's.
	custom names
}

// A Scope stands for the settings that affect what a statement's text means.
type Scope = unique.Handle[string]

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

// plainNames are settings that any role may change, and whose values depend on no other's and on nothing in the database.
var plainNames = []string{
	"search_path", "timezone", "statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout",
	"work_mem", "synchronous_commit", "jit",
}

// IsPlain reports whether a setting is one of plainNames.
func IsPlain(name string) bool { return slices.Contains(plainNames, name) }

type setting struct{ name, value string }

// New2 returns the settings with some values.
func New2(values map[string]string) *Settings {
	var list []setting
	for name, value := range values {
		list = append(list, setting{name, value})
	}
	return settingsOf(list)
}

func settingsOf(list []setting) *Settings {
	slices.SortFunc(list, func(a, b setting) int { return strings.Compare(a.name, b.name) })
	all, scope, input := make([]byte, 0, 1024), make([]byte, 0, 256), make([]byte, 0, 256)
	var custom []string
	for _, each := range list {
		start, name, value := len(all), each.name, each.value
		if all = append(append(append(append(all, 0), name...), '='), value...); slices.Contains(scopeNames, name) {
			scope = append(scope, all[start:]...)
		} else if slices.Contains(inputNames, name) {
			input = append(input, all[start:]...)
		} else if strings.Contains(name, ".") && !strings.HasPrefix(name, "shunt.") {
			custom = append(custom, name)
		}
	}
	s := &Settings{id: unique.Make(string(all)), Scope: unique.Make(string(scope)), Reading: unique.Make(string(scope) + string(input)), custom: namesOf(custom)}
	s.Isolation = s.value("default_transaction_isolation")
	return s
}

// all yields the names and values in order.
func (s *Settings) all(yield func(name, value string) bool) {
	if s == nil {
		return
	}
	for entry := range strings.SplitSeq(s.id.Value(), "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok && !yield(name, value) {
			return
		}
	}
}

// With returns s with some other values. A nil one is left out.
func (s *Settings) With(changes map[string]*string) *Settings {
	list := make([]setting, 0, 32)
	for name, value := range s.all {
		if _, changed := changes[name]; !changed {
			list = append(list, setting{name, value})
		}
	}
	for name, value := range changes {
		if value != nil {
			list = append(list, setting{name, *value})
		}
	}
	return settingsOf(list)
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
	_, rest, found := strings.Cut(s.id.Value(), "\x00"+name+"=")
	value, _, _ := strings.Cut(rest, "\x00")
	return value, found
}

func (s *Settings) value(name string) string {
	value, _ := s.Get(name)
	return value
}

// PrintsAlike reports whether values are written as the same text under two Settings.
func (s *Settings) PrintsAlike(other *Settings) bool {
	return s == other || !slices.ContainsFunc(outputNames, func(name string) bool { return s.value(name) != other.value(name) })
}

var outputNames = []string{"datestyle", "timezone", "intervalstyle", "extra_float_digits", "bytea_output", "lc_monetary"}

// PrintsExactly reports whether text written under s reads back as the same value.
func (s *Settings) PrintsExactly() bool {
	digits, _ := strconv.Atoi(s.value("extra_float_digits"))
	return strings.HasPrefix(s.value("datestyle"), "ISO") && s.value("intervalstyle") != "sql_standard" && digits > 0
}

// Names returns the names of the settings, sorted.
func (s *Settings) Names() (names []string) {
	for name := range s.all {
		names = append(names, name)
	}
	return names
}
