package planner

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy/stage"
)

// A Gather runs part of a statement where its rows are, and puts the rows in that part's place.
type Gather struct {
	*Route
	Level *parser.Query
	// Items holds the sources of Level's FROM that it replaces. If it is nil, it replaces all of Level.
	Items []*parser.Source
	// Filters holds the conditions that go along with Items.
	Filters []*pg.Node
	// PushedFilters holds those of them that are still written in a join or in WHERE, where true is to take their place.
	PushedFilters []*pg.Node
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
	// MovedCTEs holds those of CTEs that nothing else reads, and that leave the statement with it.
	MovedCTEs []*parser.CTE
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
	rows   float64   // an estimate, set once other gathers' keys narrow it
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
