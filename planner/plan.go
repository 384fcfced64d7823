// Package planner decides where each part of a statement runs.
//
// It places a bound tree against one snapshot of the mappings. A statement that one database can run is
// relayed. Otherwise a rule pushes work to the targets where it has proved that safe, and what no rule covers
// is gathered and finished at home; sending it to every target is never a fallback.
// Planning does no I/O and reads no parameter values, so sessions share plans and never modify them.
package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy/stage"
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
	// Idle holds, by level, the positions of the outputs that nothing reads.
	Idle map[*parser.Query][]int
}

// A Route says which databases run a query.
type Route struct {
	// Anchor is set if the query's result is the union of its results on the targets that hold Anchor's rows.
	Anchor *Table
	// peers holds the tables that take Anchor's part in the other branches of a UNION ALL.
	peers []*Table
	// Choice holds the databases of which any one can run it otherwise.
	Choice mapping.Set
	Tables []*Table
	Reason string
	// Write is set if the query changes a table on several targets.
	Write *Write
}

// A Write says what each of its route's databases is given to change.
// With neither Rows nor Dealt they all run the same statement, on their own rows or their own copy.
type Write struct {
	Table *Table
	// Rows holds, for each row of VALUES, the condition that finds its target. That is nil under round robin.
	Rows []Condition
	// Dealt is the gather whose rows are divided among the targets. Only those that get some run the write, unless Everywhere.
	Dealt      *Gather
	Everywhere bool
}

// A Deal says how gathered rows find their targets.
type Deal struct {
	Distribution *mapping.Distribution
	// Output is the position of the key, which is to be cast to TypeName. If that is empty, there is none.
	Output   int
	TypeName string
}

// A SortKey is an item of ORDER BY.
type SortKey struct {
	Expr                   *pg.Node
	Descending, NullsFirst bool
}

// Direction returns what follows the key in ORDER BY.
func (k SortKey) Direction() string {
	return map[[2]bool]string{
		{false, true}: " NULLS FIRST", {true, false}: " DESC NULLS LAST", {true, true}: " DESC",
	}[[2]bool{k.Descending, k.NullsFirst}]
}

// A Limit is a LIMIT and an OFFSET, of which either may be nil. Its LimitHole is their sum.
type Limit struct {
	Index         int
	Count, Offset *Value
	WithTies      bool
}

// A Gather runs part of a statement where its rows are, and puts the rows in that part's place.
type Gather struct {
	*Route
	Level *parser.Query
	// Items holds the sources of Level's FROM that it replaces. If it is nil, it replaces all of Level.
	Items []*parser.Source
	// Filters holds the conditions that go along with Items.
	Filters []*pg.Node
	// Spent holds those of them that are still written in a join or in WHERE, where they are now always true.
	Spent []*pg.Node
	// Columns holds what the rest of the statement needs of Items.
	Columns []*Carried
	// KeepsNames is true if it stands for one table under that table's names, so that references can stay as they are.
	KeepsNames bool
	// WholeRows holds the references to that table's whole row, which is then put together from its columns.
	WholeRows []Use
	// Cluster is set if Items are among the inner-joined items of FROM, which are then listed anew.
	Cluster *Cluster

	// CTEs holds those that it reads and that are defined outside it.
	CTEs []*parser.CTE
	// Narrowings holds conditions that the statement implies, and that spare the targets sending rows.
	Narrowings []Narrowing
	// Taken holds those of CTEs that nothing else reads.
	Taken []*parser.CTE
	// Lookup is set if home reads the rows once for each row of an outer level, by one column.
	Lookup *Lookup
	// Branch is set if Level is a branch of a set operation, which needs less than all its rows.
	Branch *Branch

	// Order and Limit are set if each target need send only its first rows.
	Order []SortKey
	Limit *Limit
	// DistinctOn counts the leading keys of Order, if it need send only the first row for each of their values.
	DistinctOn int
	// MayWrite is true if it calls a mapped function that might change rows.
	MayWrite bool
	// Casts gives, by position, the types of the outputs that are constants to be stored.
	Casts map[int]string
	Deal  *Deal
	// Grouping is set if each target aggregates its rows first.
	Grouping *Grouping
	// Stage is set if PL/Proxy functions are called for its rows.
	Stage *stage.Stage

	region *region
	rows   float64   // an estimate
	inputs []*Gather // those whose rows it needs
}

// Changes reports whether g is a CTE that changes rows.
func (g *Gather) Changes() bool { return g.Items == nil && g.Level.Target != nil }

// A Narrowing is a condition to add to the WHERE of a level in a gather:
// either Condition, or that Column is among the values of another gather's column.
type Narrowing struct {
	Level     *parser.Query
	Condition *pg.Node
	Column    *pg.Node
	From      *Gather
	// Key is that column of From. If From is a whole level, Key is nil and Output gives its position.
	Key    *Carried
	Output int
}

// A Branch is what a set operation lets one of its branches leave out.
type Branch struct {
	// Of is the set operation, which decides the types of the columns.
	Of       *parser.Query
	Distinct bool
	// Untyped holds the positions of the outputs that take their type from Of.
	Untyped []int
	// Order and Limit are set if only the first rows are needed. The keys are positions.
	Order []SortKey
	Limit *Limit
}

// A Cluster is a FROM list and its inner joins, flattened into items and conditions.
type Cluster struct {
	// Items and Conditions hold those that no gather took.
	Items      []*parser.Source
	Conditions []*pg.Node
}

// Carried is a column of a gather.
type Carried struct {
	Name string
	// Expr gives it on the targets.
	Expr *pg.Node
	// Uses holds the expressions that it stands in for.
	Uses []Use
	// Extra is true if it is not one of its table's own columns.
	Extra bool
	Idle  bool
	// Dependent is true if GROUP BY allowed it for a primary key, which gathered rows do not have.
	Dependent bool
	// Joined is true if something besides Uses reads it by name, as USING does.
	Joined bool

	column parser.Column // what it is, unless it is Extra or no plain column
}

// A Use is an expression in a level.
type Use struct {
	Node  *pg.Node
	Level *parser.Query
	// Expands is true for t.* where it stands for all of t's columns.
	Expands bool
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

// databases returns all that r may take.
func (r *Route) databases() mapping.Set {
	if r.Anchor != nil {
		return r.Anchor.Distribution.Targets
	}
	return r.Choice
}

// WritesTargets reports whether the statement changes a table that is not at home.
func (p *Plan) WritesTargets() bool {
	return slices.ContainsFunc(p.Tables, func(t *Table) bool { return t.Relation != nil && t.Source == t.Source.Query.Target })
}

// Locks reports whether the statement locks rows that it reads.
func (p *Plan) Locks() bool {
	return slices.ContainsFunc(p.Tables, func(t *Table) bool { return t.Source.Lock != nil })
}

// Reads returns the databases whose tables r may read.
func (r *Route) Reads() mapping.Set {
	onlyAdds := r.Anchor != nil && len(r.Tables) == 1 && r.Anchor.Source == r.Anchor.Source.Query.Target && r.Anchor.Source.Query.Node.GetInsertStmt() != nil
	if r.Tables == nil || onlyAdds {
		return mapping.Set{}
	}
	return r.databases()
}

// Resolve returns the databases that run r with these keys. If all is false, any one of them is enough.
func (r *Route) Resolve(keys Keys) (dbs mapping.Set, all bool, err error) {
	dbs, all = r.Choice, r.Write != nil
	if r.Anchor != nil {
		needed := r.Anchor.Needed(keys)
		for _, peer := range r.peers {
			needed = needed.Union(peer.Needed(keys))
		}
		if dbs, all = needed, !needed.Empty(); !all { // one target still gives the empty result, or the error
			dbs = r.Anchor.Candidates
		}
	}
	for _, t := range r.Tables {
		if err := t.checkAccepted(dbs); err != nil {
			return dbs, all, err
		}
	}
	return dbs, all, nil
}

// PlaceRow returns the target of a row of VALUES. It reports false if the key cannot be read.
func (w *Write) PlaceRow(row int, keys Keys) (mapping.Database, bool) {
	targets := w.Rows[row].targets(w.Table.Distribution, keys)
	return targets.Nth(0), targets.Len() == 1
}
