// Package guc holds the values of a session's run-time settings, which PostgreSQL calls GUCs.
//
// It interprets no value: home says what they are, and this package compares them and lists the differences.
// Settings are immutable and interned, so sessions share them and compare them in constant time.
package guc

import (
	"slices"
	"strconv"
	"strings"
	"unique"
)

// Settings holds values by their names in lower case. A nil *Settings stands for a server's defaults.
type Settings struct {
	// Isolation is the value of default_transaction_isolation.
	Isolation string
	// Scope is equal for all Settings under which a statement's names and syntax mean the same.
	Scope Digest
	// Reading is equal for all Settings under which its literals have the same values, too.
	Reading Digest

	// all has a zero byte and then name=value for each setting, in the order of the names.
	all Digest
	// custom has the names of the custom settings, apart from the router's, with spaces between them.
	custom Digest
}

// A Digest stands for some of the values of a Settings. Two are equal if those values are.
type Digest = unique.Handle[string]

var (
	// scopeNames affect how a statement is analysed.
	scopeNames = []string{
		"search_path", "role", "session_authorization", "row_security",
		"standard_conforming_strings", "client_encoding", "transform_null_equals",
	}
	// inputNames affect how a value is read, and outputNames how it is written.
	inputNames  = []string{"datestyle", "timezone", "timezone_abbreviations", "intervalstyle", "lc_monetary", "array_nulls", "xmloption"}
	outputNames = []string{"datestyle", "timezone", "intervalstyle", "extra_float_digits", "bytea_output", "lc_monetary"}
	plainNames  = []string{
		"search_path", "timezone", "statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout",
		"work_mem", "synchronous_commit", "jit",
	}
)

// IsPlain reports whether any role may change a setting, and its value depends on no other setting and on nothing in the database.
func IsPlain(name string) bool { return slices.Contains(plainNames, name) }

// IsCustom reports whether a name is that of a custom setting, such as app.tenant.
func IsCustom(name string) bool { return strings.Contains(name, ".") }

type setting struct{ name, value string }

// New returns the settings with some values.
func New(values map[string]string) *Settings {
	list := make([]setting, 0, len(values))
	for name, value := range values {
		list = append(list, setting{name, value})
	}
	return intern(list)
}

func intern(list []setting) *Settings {
	slices.SortFunc(list, func(a, b setting) int { return strings.Compare(a.name, b.name) })
	all, scope, input := make([]byte, 0, 1024), make([]byte, 0, 256), make([]byte, 0, 256)
	var custom []string
	for _, each := range list {
		all = each.appendTo(all)
		switch {
		case slices.Contains(scopeNames, each.name):
			scope = each.appendTo(scope)
		case slices.Contains(inputNames, each.name):
			input = each.appendTo(input)
		case IsCustom(each.name) && !strings.HasPrefix(each.name, "shunt."):
			custom = append(custom, each.name)
		}
	}
	s := &Settings{
		Scope:   unique.Make(string(scope)),
		Reading: unique.Make(string(scope) + string(input)),
		all:     unique.Make(string(all)),
		custom:  unique.Make(strings.Join(custom, " ")),
	}
	s.Isolation = s.Value("default_transaction_isolation")
	return s
}

func (s setting) appendTo(dst []byte) []byte {
	dst = append(append(dst, 0), s.name...)
	return append(append(dst, '='), s.value...)
}

// All yields the names and values, in the order of the names.
func (s *Settings) All(yield func(name, value string) bool) {
	if s == nil {
		return
	}
	for entry := range strings.SplitSeq(s.all.Value(), "\x00") {
		if name, value, ok := strings.Cut(entry, "="); ok && !yield(name, value) {
			return
		}
	}
}

// Names returns the names, sorted.
func (s *Settings) Names() (names []string) {
	for name := range s.All {
		names = append(names, name)
	}
	return names
}

// Get returns a setting's value, and whether it has one.
func (s *Settings) Get(name string) (string, bool) {
	if s == nil {
		return "", false
	}
	_, rest, found := strings.Cut(s.all.Value(), "\x00"+name+"=")
	value, _, _ := strings.Cut(rest, "\x00")
	return value, found
}

// Value returns a setting's value, or "" if it has none.
func (s *Settings) Value(name string) string {
	value, _ := s.Get(name)
	return value
}

// With returns s with some other values. A nil value removes the setting.
func (s *Settings) With(changes map[string]*string) *Settings {
	list := make([]setting, 0, 32)
	for name, value := range s.All {
		if _, changed := changes[name]; !changed {
			list = append(list, setting{name, value})
		}
	}
	for name, value := range changes {
		if value != nil {
			list = append(list, setting{name, *value})
		}
	}
	return intern(list)
}

// Digest stands for all the values. s must not be nil.
func (s *Settings) Digest() Digest { return s.all }

// Equal reports whether two Settings have the same values.
func (s *Settings) Equal(other *Settings) bool {
	return s == other || s != nil && other != nil && s.all == other.all
}

var noCustomNames = unique.Make("")

func (s *Settings) customNames() Digest {
	if s == nil {
		return noCustomNames
	}
	return s.custom
}

// SameCustomNames reports whether two Settings define the same custom settings, whatever their values.
func (s *Settings) SameCustomNames(other *Settings) bool {
	return s.customNames() == other.customNames()
}

// HasCustomNamesOf reports whether s defines every custom setting that other does.
func (s *Settings) HasCustomNamesOf(other *Settings) bool {
	for name := range strings.FieldsSeq(other.customNames().Value()) {
		if _, defined := s.Get(name); !defined {
			return false
		}
	}
	return true
}

// PrintsAlike reports whether values are written as the same text under two Settings.
func (s *Settings) PrintsAlike(other *Settings) bool {
	return s == other || !slices.ContainsFunc(outputNames, func(name string) bool { return s.Value(name) != other.Value(name) })
}

// PrintingAs returns s, changed so that values are written as under other.
func (s *Settings) PrintingAs(other *Settings) *Settings {
	if s.PrintsAlike(other) {
		return s
	}
	changes := map[string]*string{}
	for _, name := range outputNames {
		changes[name] = new(other.Value(name))
	}
	return s.With(changes)
}

// PrintsExactly reports whether text written under s reads back as the same value.
func (s *Settings) PrintsExactly() bool {
	digits, _ := strconv.Atoi(s.Value("extra_float_digits"))
	return strings.HasPrefix(s.Value("datestyle"), "ISO") && s.Value("intervalstyle") != "sql_standard" && digits > 0
}
