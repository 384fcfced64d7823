package ddl

import (
	"bytes"
	"regexp"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// These find what a DO block or a function call may do, which its tree does not show.
var (
	redefinesCode   = regexp.MustCompile(`(?i)\b(alter|replace|drop)\s+(type|domain|function|procedure|routine)\b`)
	setsSequence    = regexp.MustCompile(`(?i)\bsetval"?\s*\(|\balter\s+(sequence|table)\b[^;]*\brestart\b`)
	endsTransaction = regexp.MustCompile(`(?i)\b(commit|rollback)\s*(;|and\b)`)
)

// SetsSequence reports whether a text reads as if it set a sequence's value, and can run in a transaction block.
func SetsSequence(text []byte) bool {
	return (mentions(text, "setval") || mentions(text, "restart")) && setsSequence.Match(text) && !endsTransaction.Match(text)
}

// mentions finds a lower-case word in any case. A regular expression alone would slow every INSERT that takes a sequence's value.
func mentions(text []byte, word string) bool {
	for i := range len(text) - len(word) + 1 {
		if text[i]|0x20 == word[0] && bytes.EqualFold(text[i:i+len(word)], []byte(word)) {
			return true
		}
	}
	return false
}

// ReadBlock returns the Definition of a DO block that may change a type or function, which no twin's signature would show.
// Otherwise it returns nil.
func ReadBlock(text []byte) *Definition {
	if !redefinesCode.Match(text) || endsTransaction.Match(text) {
		return nil
	}
	return &Definition{Renames: true, Refusal: sqlerr.Unsupported("a DO block cannot change a table, view or sequence that is on a target",
		"Send the DDL as statements of its own.")}
}
