package rewrite

import (
	"sync"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// A Lazy is SQL that is written when it is first needed.
type Lazy func() (*parser.Template, error)

// A Script is the SQL of a plan. Sessions share it and never modify it.
type Script struct {
	// Relay is the whole statement, for when the client's text will not do. It is nil if that always does.
	Relay Lazy
	// Clock is true if the statement reads the transaction's clock.
	Clock bool
	// Reworded holds the databases in which the client's text would mean something else.
	Reworded mapping.Set
	// Computed is a query that gives a row for each of the plan's computed values.
	Computed *parser.Template
	values   sync.Map // a Lazy, by the Index of each value that home has had to evaluate

	// Params holds the types of the client's parameters, and then of the steps' arrays.
	Params []uint32
	Steps  []*Step
	// Waves counts the rounds in which the steps run. Revisits is true if a database's tables may be read in more
	// than one round, the final one included, which is right only if all rounds share a snapshot.
	Waves    int
	Revisits bool
	// FinalRevisits is true if the final round is among those that read a database again.
	FinalRevisits bool
	// Final is what runs on the route of the plan's Spread. Merge is set if it has hidden sort keys.
	Final *parser.Template
	// Rows is set if each target is to get only its own rows of Final's VALUES.
	Rows  *parser.RowTemplate
	Merge *Merge
}

// A Step is the SQL of a gather.
type Step struct {
	*planner.Gather
	// Query gives the rows. Packed gives each of them as one binary record, after the step's position,
	// so that a database can run several steps as one UNION ALL, under one snapshot.
	Query, Packed *parser.Template
	Arrays        []Array
	Wave          int
	// Feeds is true if another step reads its rows.
	Feeds bool
	// Rows is to Packed what Script.Rows is to Final.
	Rows *parser.RowTemplate
}

// An Array is a parameter that holds one column of gathered rows.
type Array struct {
	Param   int
	Element uint32 // the type of its values, as home knows it
	needs   []string
}
