package check

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// A Kind is a kind of finding.
type Kind string

// The kinds, as the JSON names them.
const (
	Unreachable  Kind = "unreachable"
	Unusable     Kind = "unusable" // it answers, but could not be checked
	NotAccepted  Kind = "not_accepted"
	Drift        Kind = "schema_drift"
	CopiesDiffer Kind = "copies_differ"
	Misplaced    Kind = "misplaced_rows"
	InDoubt      Kind = "in_doubt"
	Untidy       Kind = "unfinished_move"
)

// A Finding is something that is wrong, and what to do about it.
type Finding struct {
	Kind     Kind   `json:"kind"`
	Database string `json:"database"`
	Object   string `json:"object,omitempty"`
	Problem  string `json:"problem"`
	Remedy   string `json:"remedy"`
}

// A Report says what was checked, and what was found.
type Report struct {
	Targets  int       `json:"targets"`
	Tables   int       `json:"tables"`
	Findings []Finding `json:"findings"`
}

func (r *Report) String() string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%s: %s\n  Remedy: %s\n\n", strings.ReplaceAll(string(f.Kind), "_", " "), f.Problem, f.Remedy)
	}
	outcome := "all is well"
	if len(r.Findings) > 0 {
		outcome = english.Plural(len(r.Findings), "finding", "")
	}
	fmt.Fprintf(&text, "Checked home, %s and %s: %s.",
		english.Plural(r.Targets, "target", ""), english.Plural(r.Tables, "placed table", ""), outcome)
	return text.String()
}
