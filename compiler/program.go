// Package compiler turns a statement's text into a program, and caches programs by the text's shape.
//
// It drives the parser, the planner and the rewriter, and asks home what they need to know.
// A statement of a shape seen before costs one scan and one look-up; it is not parsed again.
package compiler

import (
	"time"
	"unique"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

// A Program is what to do for the statements of one shape. Sessions share it, and modify only its counters, which are atomic.
type Program struct {
	Action Action
	// Description is home's. It is nil where it depends on the session, or where the statement gives no rows.
	Description *wire.Description
	Effects     Effects
	// Exclusion is set for DDL that must not meet the session's own cursors.
	Exclusion ddl.Exclusion
	// Unparsed is true if the parser refused the text.
	Unparsed bool
	// Scope is what it was compiled under.
	Scope Scope
	// Stats remembers where its executions are counted.
	Stats stats.Slot

	pins    []pin
	expires time.Time
	text    uint64 // the hash of the text that it was compiled from
}

// Scope is all, besides its text, that decides what a statement means and where it runs.
type Scope struct {
	Generation uint64
	Settings   unique.Handle[string]
	// Private is not zero if the session has definitions that others cannot see.
	Private uint64
	Form    Form
}

// A Form is the kind of plan that an execution needs. Each is compiled when the one before it will not do.
type Form uint8

// The forms.
const (
	Likely   Form = iota // it has no spread if a relay will nearly always do
	Complete             // it has its spread
	Guessing             // home finishes it, so that the shipped rows can be verified before the client gets any
	OneWave              // it ships no rows to a target, so each database is read only once
)

// Query returns p's action if that is a Query, and otherwise nil.
func (p *Program) Query() *Query {
	query, _ := p.Action.(*Query)
	return query
}
