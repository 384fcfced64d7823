package compiler

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
)

// An Action is one of the types below.
type Action interface{ action() }

// Query runs a plan.
type Query struct {
	Plan   *planner.Plan
	Script *rewrite.Script
	// Point is set if the statement finds its rows by unique keys.
	Point *Point
	// Backoff suspends its short cut after that has failed: batching a read, or asking each target for only a share of a LIMIT.
	Backoff Backoff
	// ClockTypes gives, by ordinal, the types of its ClockStrings that are read as times.
	ClockTypes map[int]uint32
	// Creation is set if its rows make a new table.
	Creation *ddl.Definition
	// Restated is another form of a write, for when Plan can neither relay nor spread it.
	Restated *Query
	// InPlace is a form of Plan's KeyChange that fails unless every row keeps its key.
	InPlace *Query
	// EarlyChecks names the foreign keys that are checked too early, because a CTE runs as a statement of its own.
	// The CTE may violate them, although the rest of the statement would have repaired that.
	EarlyChecks []string
	// refusedForForeignKey is true if Plan's Refusal is about what a foreign key does, which restating would not change.
	refusedForForeignKey bool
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
