package catalog

import (
	"regexp"
	"strings"
)

// Traces says what code appears to do to the server's session that it runs in.
// PostgreSQL reports none of it, and lists no custom settings, so all of it is read from the text.
type Traces struct {
	// Sets and Reads name the custom settings that it sets and reads.
	Sets, Reads []string
	Signs       Signs
}

// Signs is a set of things that code may do to a session.
type Signs uint16

// What code may do.
const (
	SetsSettings  Signs = 1 << iota
	ReadsSettings       // by current_setting
	SetsUnnamed         // it sets a setting whose name it computes
	KeepsUnnamed        // such a setting outlasts the transaction
	Holds               // it takes a session lock, creates a temporary table, or the like
	Seeds               // it sets the seed of random()
	Notifies
	DiscardsSequences
	SetsSequences    // by setval or RESTART
	AltersTables     // or views, or their indexes, triggers or policies
	EndsTransactions // by COMMIT or ROLLBACK
	Deallocates      // all prepared statements, the router's too
)

// Has reports whether t has any of some signs.
func (t *Traces) Has(signs Signs) bool { return t.Signs&signs != 0 }

// Add adds other's traces to t's.
func (t *Traces) Add(other Traces) {
	t.Sets, t.Reads, t.Signs = append(t.Sets, other.Sets...), append(t.Reads, other.Reads...), t.Signs|other.Signs
}

const (
	customName = `([\w$]+(?:\.[\w$]+)+)`
	// statementStart keeps the SET of UPDATE apart from the statement.
	statementStart = `(?:^|[;'$]|\b(?:begin|atomic|then|else|loop)\b)\s*`
)

var (
	comment        = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/`)
	settingSet     = regexp.MustCompile(`(?:set_config\s*\(\s*'+|\bset\s+(?:local\s+|session\s+)?"?)` + customName)
	settingRead    = regexp.MustCompile(`current_setting\s*\(\s*'+` + customName)
	constantName   = regexp.MustCompile(`^\s*\(\s*'+[\w$.]+'+\s*(?:::\s*text\s*)?,`)
	endsLocal      = regexp.MustCompile(`^[^;]*?,\s*true\s*\)`)
	dynamicSetting = regexp.MustCompile(`'\s*set\s+(local\s+)?(?:session\s+)?"?[\w$.]*['%]`)

	signPatterns = map[Signs]*regexp.Regexp{
		SetsSettings:  regexp.MustCompile(`set_config|` + statementStart + `(?:re)?set\s`),
		ReadsSettings: regexp.MustCompile(`current_setting`),
		Holds: regexp.MustCompile(`advisory_(?:un)?lock|\btemp(?:orary)?\s+(?:table|view|sequence)|pg_temp\.|with\s+hold|` +
			statementStart + `(?:listen|prepare)\s`),
		Seeds:         regexp.MustCompile(`setseed|\bset\s+(?:local\s+|session\s+)?seed\b`),
		Deallocates:   regexp.MustCompile(`deallocate\s+(?:prepare\s+)?all\b`),
		SetsSequences: regexp.MustCompile(`\bsetval"?\s*\(|\balter\s+(?:sequence|table)\b[^;]*\brestart\b`),
		AltersTables: regexp.MustCompile(`\balter\s+(?:table|view)\b|` +
			`\b(?:create|alter|drop)\s+(?:or\s+replace\s+)?(?:unique\s+|constraint\s+)?(?:view|index|trigger|policy)\b`),
		EndsTransactions: regexp.MustCompile(`\b(?:commit|rollback)\s*(?:;|and\b)`),
		Notifies:         regexp.MustCompile(`notify`),
	}
)

// TracesOf reads code in any language.
func TracesOf(code string) (t Traces) {
	if code == "" {
		return t
	}
	code = strings.ToLower(code)
	bare := comment.ReplaceAllString(code, " ") // what looks like a comment may be in a string, so both are read
	for sign, pattern := range signPatterns {
		if pattern.MatchString(code) || pattern.MatchString(bare) {
			t.Signs |= sign
		}
	}
	t.Sets, t.Reads = namesIn(code, settingSet), namesIn(code, settingRead)
	for _, call := range strings.Split(code, "set_config")[1:] {
		if !constantName.MatchString(call) {
			t.Signs |= Unnamed(endsLocal.MatchString(call))
		}
	}
	for _, match := range dynamicSetting.FindAllStringSubmatch(code, -1) {
		t.Signs |= Unnamed(match[1] != "")
	}
	return t
}

// Unnamed returns the signs of setting a setting whose name is computed, for the transaction alone if local.
func Unnamed(local bool) Signs {
	if local {
		return SetsUnnamed
	}
	return SetsUnnamed | KeepsUnnamed
}

func namesIn(code string, pattern *regexp.Regexp) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(code, -1) {
		names = append(names, match[1])
	}
	return names
}
