// Package planner decides where each part of a statement runs.
//
// It places a bound tree against one snapshot of the mappings. A statement that one database can run is
// relayed. Otherwise a rule pushes work to the targets where it has proved that safe, and what no rule covers
// is gathered and finished at home; sending it to every target is never a fallback.
// Planning does no I/O and reads no parameter values, so sessions share plans and never modify them.
//
// A method's receiver says what it may do:
//
//   - analysis answers questions about the statement and the layout, and changes nothing.
//   - placer has the rules for where a region of the statement can run. They change nothing, and give a reason for a no.
//   - estimator guesses numbers of rows.
//   - planner prunes the tables and finds the keys of writes, which is all that a relay needs.
//   - spreader applies the rules from the outside in, and records the gathers that come of them.
//
// A level is one SELECT or write. A region is a level, or some items of its FROM. A region's anchor is the distributed
// table on whose targets it runs. To deal rows is to send each to the target of its key, and to ship them is to send all.
package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// A Plan says how a statement runs. Whether one database can run it all may depend on the values of its keys,
// so each execution tries Relay first, and takes Spread if that fails.
type Plan struct {
	Statement *parser.Statement
	// Tables holds each occurrence of a table, in the order of the text.
	Tables []*Table
	// Whole holds the databases that have all that the statement needs, apart from distributed rows.
	Whole mapping.Set
	// CopyLocks holds the locks of the copied tables that it writes or locks, in the order in which to take them.
	CopyLocks []CopyLock
	// CurrentOf names the cursor whose database can run the statement, if it has WHERE CURRENT OF.
	CurrentOf string
	// KeyChange is set if it is an UPDATE that may give rows another distribution key.
	KeyChange *KeyChange
	// Rotates is true if it adds rows to a round-robin table, so that the choice of a database goes in turn.
	Rotates bool
	// Spread is nil if the statement can always be relayed, if it is Deferred, or if Refusal says why it cannot be spread.
	Spread  *Spread
	Refusal error
	// Deferred is true if keys that cannot be relayed need the statement to be planned again.
	Deferred bool
	// Denial is set if the role lacks a right that the statement needs.
	Denial error

	// Values holds the expressions that choose targets or count rows, by their Index.
	Values   []*Value
	KeyLists []KeyList
	// Computed holds the expressions that home evaluates for the tree's ComputedHoles.
	Computed []Computed
	Limits   []*Limit
	Effects  Effects
	// Estimated is true if the plan rests on the sizes of tables, which change.
	Estimated bool

	layout *mapping.Snapshot
}

// Computed is an expression whose value is stored in a column of the given type.
type Computed struct {
	Expr     *pg.Node
	TypeName string
}

// A Spread runs a statement on several databases: first its gathers, and then what is left of it.
type Spread struct {
	// Gathers is in an order in which each comes after those that it reads.
	Gathers []*Gather
	// Route says where the rest runs. On several targets, their rows are merged by Order and cut by Limit.
	Route *Route
	Order []SortKey
	Limit *Limit
	// UnusedOutputs holds, by level, the positions of the outputs that nothing reads.
	UnusedOutputs map[*parser.Query][]int
}

// A SortKey is an item of ORDER BY.
type SortKey struct {
	Expr                   *pg.Node
	Descending, NullsFirst bool
}

// Direction returns what follows the key in ORDER BY.
func (k SortKey) Direction() string {
	switch {
	case k.Descending && k.NullsFirst:
		return " DESC"
	case k.Descending:
		return " DESC NULLS LAST"
	case k.NullsFirst:
		return " NULLS FIRST"
	}
	return ""
}

// A Limit is a LIMIT and an OFFSET, of which either may be nil. Its LimitHole is their sum.
type Limit struct {
	Index         int
	Count, Offset *Value
	WithTies      bool
}

// Relay returns the databases of which any one can run the whole statement with these keys. It may be empty.
func (p *Plan) Relay(keys Keys) (mapping.Set, error) {
	able := p.Whole
	for _, t := range p.Tables {
		if t.Distribution == nil || able.Empty() {
			continue
		}
		needed := t.Needed(keys)
		if err := t.checkAccepted(needed); err != nil {
			return mapping.Set{}, err
		}
		switch {
		case needed.Empty():
			able = able.Intersect(t.Candidates)
		case needed.Len() == 1:
			able = able.Intersect(needed)
		default:
			able = mapping.Set{}
		}
	}
	return able, nil
}

// HasAll reports whether every database that a route may take has some of a user's objects.
func (p *Plan) HasAll(r *Route, identities []string) bool {
	return !slices.ContainsFunc(identities, func(identity string) bool {
		return !p.layout.Objects[identity].Union(atHome).Covers(r.databases())
	})
}

// WritesTargets reports whether the statement changes a table that is not at home.
func (p *Plan) WritesTargets() bool {
	return slices.ContainsFunc(p.Tables, func(t *Table) bool { return t.Relation != nil && t.Source.IsTarget() })
}

// Locks reports whether the statement locks rows that it reads.
func (p *Plan) Locks() bool {
	return slices.ContainsFunc(p.Tables, (*Table).locked)
}
