package parser

import (
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// A Query is one query level: a SELECT, an arm of a set operation, or a write.
type Query struct {
	Node   *pg.Node
	Select *pg.SelectStmt // nil for a write
	Parent *Query
	// Children holds the levels written directly inside this one.
	Children []*Query
	// At most one of these says how the level is used.
	Reader  *Source
	CTE     *CTE
	SubLink *pg.SubLink
	// Repeated is true if SubLink stands in several places.
	Repeated bool

	// From holds the items of the FROM list, and Sources the leaves of their joins. Both include Target.
	From, Sources []*Source
	Where         *pg.Node
	Calls         []*Call
	// Refs holds the references to this level's sources, those from inner levels too.
	Refs []*Ref

	Outputs []Output
	// Open is true if the binder could not list all outputs.
	Open bool
	// Unsure is true if a reference may or may not be to this level.
	Unsure bool

	// These hold expressions, with positions and output names resolved. One that is not known is nil.
	GroupBy, DistinctOn, OrderBy []*pg.Node
	// Partitions holds the PARTITION BY list of each window.
	Partitions               [][]*pg.Node
	Aggregates, GroupingSets bool
	// InnerAggregates is true if one of its aggregates is written in a subquery.
	InnerAggregates bool
	// JSONAggregates is true if it has JSON_ARRAYAGG or JSON_OBJECTAGG, which are syntax and not calls.
	JSONAggregates bool
	// GroupItems holds every item of GROUP BY, those in grouping sets too.
	GroupItems []GroupItem

	// Target is the table that a write changes.
	Target      *Source
	Assignments []Assignment
	// NewRows is the query that gives INSERT its rows, unless that is plain VALUES.
	NewRows *Query
	// Returning points to the write's RETURNING list.
	Returning *[]*pg.Node
	// Inserts counts the write's lists of new rows: one for INSERT, and one for each such action of MERGE.
	Inserts int
	// Deletes is true for DELETE, and for a MERGE that has such an action.
	Deletes bool

	depth int
	reach int // the depth of the outermost level whose columns it uses
}

// An Output is a column of a level's result.
type Output struct {
	Name string
	Expr *pg.Node // nil for a set operation, or if no expression can name it
}

// A GroupItem is an item of GROUP BY as it is written, and the expression that it stands for, if known.
type GroupItem struct{ Written, Expr *pg.Node }

// An Assignment is what a write stores in one column.
type Assignment struct {
	Column int
	// Value points into the tree. It is nil if no single expression gives the value.
	Value **pg.Node
	// Output is its position among NewRows' outputs, if it comes from there.
	Output int
	// Cell is true for a cell of VALUES, which is evaluated exactly once.
	Cell bool
	// Updates is true if the value replaces another.
	Updates bool
}

// OnlyReader returns the source through which q is read, if there is exactly one.
func (q *Query) OnlyReader() *Source {
	if q.CTE != nil && len(q.CTE.Readers) == 1 {
		return q.CTE.Readers[0]
	}
	return q.Reader
}

// SelfContained reports whether q uses no column of the levels around it.
func (q *Query) SelfContained() bool { return q.reach >= q.depth }

// Rescanned reports whether PostgreSQL may run q many times.
func (q *Query) Rescanned() bool {
	return !q.SelfContained() || q.CTE != nil && q.CTE.Recursive || q.Parent != nil && q.Parent.Rescanned()
}

// InExists reports whether q is the subquery of EXISTS.
func (q *Query) InExists() bool { return q.SubLink.GetSubLinkType() == pg.SubLinkType_EXISTS_SUBLINK }

// Within reports whether q uses no column of the levels around outer.
func (q *Query) Within(outer *Query) bool { return q.reach >= outer.depth }

// Contains reports whether other is q or is written inside it.
func (q *Query) Contains(other *Query) bool {
	for other.depth > q.depth {
		other = other.Parent
	}
	return other == q
}

// All yields q and the levels inside it.
func (q *Query) All() iter.Seq[*Query] {
	return func(yield func(*Query) bool) { q.each(yield) }
}

func (q *Query) each(yield func(*Query) bool) bool {
	if !yield(q) {
		return false
	}
	for _, child := range q.Children {
		if !child.each(yield) {
			return false
		}
	}
	return true
}

// A CTE is a query named by WITH.
type CTE struct {
	Query   *Query
	Readers []*Source
	// Node is its item of WITH, which is WITH RECURSIVE if Recursive.
	Node      *pg.Node
	Recursive bool

	node   *pg.CommonTableExpr
	clause **pg.WithClause
}

// Remove takes c out of its WITH clause.
func (c *CTE) Remove() {
	if with := *c.clause; with != nil {
		if with.Ctes = slices.DeleteFunc(slices.Clone(with.Ctes), func(n *pg.Node) bool { return n == c.Node }); len(with.Ctes) == 0 {
			*c.clause = nil
		}
	}
}

// Unread reports whether c is a query that nothing reads, which PostgreSQL does not run. c may be nil.
func (c *CTE) Unread() bool { return c != nil && c.Readers == nil && c.Query.Select != nil }

// Searches reports whether c has a SEARCH or CYCLE clause, which adds columns to its query's.
func (c *CTE) Searches() bool { return c.node.SearchClause != nil || c.node.CycleClause != nil }
