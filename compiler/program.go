// Package compiler turns a statement's text into a program, and caches programs by the text's shape.
//
// It drives the parser, the planner and the rewriter, and asks home what they need to know.
// A statement of a shape seen before costs one scan and one look-up; it is not parsed again.
package compiler

import (
	"hash/maphash"
	"slices"
	"time"
	"unique"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

// A Program is what to do for the statements of one shape. Sessions share it, and modify nothing but its Doubts.
type Program struct {
	Action Action
	// Description is home's. It is nil where it depends on the session, or where the statement gives no rows.
	Description *wire.Description
	Effects     Effects
	// Unparsed is true if the parser refused the text.
	Unparsed bool
	// Scope is what it was compiled under.
	Scope Scope
	// Stats is the one part that changes, atomically.
	Stats stats.Slot

	pins    []pin
	expires time.Time
	text    uint64 // the hash of the text that it was compiled from
}

var textSeed = maphash.MakeSeed()

// LiteralsChecked reports whether home would accept the literals of a statement that has p as its program.
func (p *Program) LiteralsChecked(shape *parser.Shape) bool {
	return !slices.ContainsFunc(shape.Literals, func(l parser.Literal) bool { return l.Kind == parser.String }) ||
		p.text == maphash.Bytes(textSeed, shape.Text)
}

// EstimateLifetime is how long the sizes of tables, and the plans that rest on them, are trusted.
const EstimateLifetime = 10 * time.Second

// ValidIn reports whether p is still the program for its text in a scope.
func (p *Program) ValidIn(scope Scope) bool {
	return p.Scope == scope && (p.expires.IsZero() || time.Now().Before(p.expires))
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
	Likely   Form = iota // it may lack a spread, if that is seldom needed
	Complete             // it lacks nothing
	Guessing             // home finishes it, so that the rows that were shipped can be checked first
	OneWave              // nothing is shipped
)

// A pin is a literal that must stay as it is for a program to hold.
type pin struct {
	position int
	source   string
}

// Effects is what running a statement may do besides giving rows.
type Effects struct {
	planner.Effects
	// Defines is true for DDL, and Temporary if that surely concerns only temporary objects.
	Defines, Temporary bool
	// Standalone is true if it cannot run in a transaction block.
	Standalone bool
	// CallsOut is true if it calls PL/Proxy functions, which commit by themselves.
	CallsOut bool
}

// An Action is one of the types below.
type Action interface{ action() }

// Query runs a plan.
type Query struct {
	Plan   *planner.Plan
	Script *rewrite.Script
	// Point is set if the client's text is one.
	Point *Point
	// Backoff is about its short cut: sharing a connection, or asking each target for only a share of the rows.
	Backoff Backoff
	// Creation is set if its rows make a new table.
	Creation *ddl.Definition
	// Restated is another form of a write, for when Plan can neither relay nor spread it.
	Restated *Query
	// InPlace is a form of Plan's KeyChange that fails unless every row keeps its key.
	InPlace *Query
	// Verb, if set, replaces that of the command tag.
	Verb string
	// ShowsActivity is true if it reads an ActivityView.
	ShowsActivity bool
	// Copies is true for COPY.
	Copies bool
}

// Declare is DECLARE. Like Explain, it leaves the statement inside it to be compiled by itself.
type Declare struct {
	Name                           string
	Scroll, NoScroll, Hold, Binary bool
}

// Utility sends the client's text to one of some databases.
type Utility struct {
	Choice mapping.Set
	// Rows is true if it may give rows.
	Rows bool
}

// Set is SET or RESET.
type Set struct {
	// Resets is true if it returns Name, or all settings if that is empty, to the initial value.
	Resets, Local bool
	Name          string
	// Assigns is true if it gives a value.
	Assigns bool
}

// Discard is DISCARD ALL.
type Discard struct{}

// Deallocate is DEALLOCATE of a name, or of all if that is empty.
type Deallocate struct{ Name string }

// Transaction is a statement on the transaction itself.
type Transaction struct {
	Verb      Verb
	Tag       string
	Savepoint string
	Chain     bool
	// Isolation is the level that it sets, in lower case, if it sets one.
	Isolation string
	// Constraints holds those that SET CONSTRAINTS names, and is nil for ALL.
	Constraints []mapping.Name
	Deferred    bool
}

// A Verb says what a Transaction does.
type Verb uint8

// The verbs.
const (
	Begin Verb = iota
	Commit
	Rollback
	Savepoint
	Release
	RollbackTo
	SetTransaction
	SetConstraints
)

// Fetch is FETCH or MOVE. A Count of math.MaxInt64 means ALL.
type Fetch struct {
	Name      string
	Direction pg.FetchDirection
	Count     int64
	Moves     bool
}

// Close is CLOSE of a name, or of all if that is empty.
type Close struct{ Name string }

// Explain is EXPLAIN of a statement that the router plans.
type Explain struct {
	Routing, Analyze, Verbose, Costs bool
	Format                           string
}

// Empty is a text with no statement.
type Empty struct{}

func (*Query) action()       {}
func (*Utility) action()     {}
func (*Set) action()         {}
func (*Discard) action()     {}
func (*Deallocate) action()  {}
func (*Transaction) action() {}
func (*Declare) action()     {}
func (*Fetch) action()       {}
func (*Close) action()       {}
func (*Explain) action()     {}
func (*Prepare) action()     {}
func (*Execute) action()     {}
func (*Empty) action()       {}

// EndsFailure reports whether p may run in a failed transaction.
func (p *Program) EndsFailure() bool {
	switch a := p.Action.(type) {
	case *Transaction:
		return a.Verb == Commit || a.Verb == Rollback || a.Verb == RollbackTo
	case *Empty:
		return true
	}
	return false
}

// MayGiveRows reports whether p is one whose columns, if it has any, depend on the session.
func (p *Program) MayGiveRows() bool {
	switch a := p.Action.(type) {
	case *Utility:
		return a.Rows
	case *Fetch:
		return !a.Moves
	case *Execute:
		return true
	}
	return false
}

// OnlyReads reports whether p is a query that changes nothing and locks no rows.
func (p *Program) OnlyReads() bool {
	query, ok := p.Action.(*Query)
	return ok && !p.Effects.Writes && !p.Effects.MayWrite && !p.Effects.CallsOut && !query.Copies && !query.Plan.Locks()
}
