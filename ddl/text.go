package ddl

import (
	"regexp"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// These find what a DO block may do, which its tree does not show.
var (
	redefinesCode   = regexp.MustCompile(`(?i)\b(alter|replace|drop)\s+(type|domain|function|procedure|routine)\b`)
	endsTransaction = regexp.MustCompile(`(?i)\b(commit|rollback)\s*(;|and\b)`)
)

// ReadBlock returns the Definition of a DO block that may change a type or function, which no twin's signature would show.
// Otherwise it returns nil.
func ReadBlock(text []byte) *Definition {
	if !redefinesCode.Match(text) || endsTransaction.Match(text) {
		return nil
	}
	return &Definition{Renames: true, Refusal: sqlerr.Unsupported("a DO block cannot change a table, view or sequence that is on a target",
		"Send the DDL as statements of its own.")}
}
