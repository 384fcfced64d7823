package parser

import (
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
)

// A Statement is a tree whose names are bound. Binding spells the tree out: tables get their schemas,
// views their queries, and writes their defaults.
type Statement struct {
	Tree *pg.Node
	// Shape gives the literals that the tree's holes stand for.
	Shape *Shape
	Root  *Query
	// Tables holds each occurrence of a table, in the order of the text.
	Tables []*Source
	// Queries and Calls hold those of every level.
	Queries []*Query
	Calls   []*Call
	// Reworded is true if the text might mean something else than the tree in another database.
	Reworded bool
	// Pinned holds the positions of the literals that Same has found equal. A plan holds only while they are.
	Pinned []int
	// Inquiry is filled in by whoever adds such holes.
	Inquiry Inquiry

	refs     map[*pg.Node]*Ref
	calls    map[proto.Message]*Call
	sublinks map[*pg.Node]*Query
}

// An Inquiry is what the targets must be asked, to fill a statement's MeasuresHoles and SnapshotsHoles.
type Inquiry struct {
	// Storage, if set, is the call of shunt.storage that lists what they are to measure.
	Storage *Template
	// Snapshots is true if they are to export their snapshots.
	Snapshots bool
}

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

// A Source is what FROM lists: a table, a subquery, a CTE, a function, or a join of two sources.
type Source struct {
	Query   *Query
	Node    *pg.Node // nil for the table that a write changes
	Alias   string
	Columns []SourceColumn
	// Open is true if it may have more columns than are listed.
	Open bool
	// Parent is the join that it is a side of.
	Parent *Source

	// Table is set for a table, or for a view that was not expanded.
	Table    *catalog.Relation
	RangeVar *pg.RangeVar
	Lock     *pg.LockingClause

	Join        *pg.JoinExpr
	Left, Right *Source

	subquery *Query
	cte      *CTE
	view     *catalog.Relation // that it expands
	position []int32           // in the text, then in each view's
}

// A SourceColumn is a column as a source shows it.
type SourceColumn struct {
	Name string
	// Uses counts the references and joins that need it.
	Uses int
	// origin is the column itself, or for a join the column of a leaf that has the same values.
	origin Column
}

// A Column identifies a column of one source.
type Column struct {
	Source *Source
	Index  int
}

// A RefKind says what a reference names.
type RefKind uint8

// The kinds of references.
const (
	UnknownRef  RefKind = iota // a column of an open source, or nothing
	ColumnOf                   // a listed column
	SystemOf                   // a system column, such as xmin
	WholeRow                   // the row as one value
	ExpandedRow                // t.* where it stands for all of the columns, as in ROW(t.*)
)

// A Ref is a reference to a column or a row.
type Ref struct {
	Node   *pg.Node
	Kind   RefKind
	Column Column // its Source is nil if not known, and its Index means something only for ColumnOf
	// Direct is true if the reference would mean the same with nothing but its source in FROM.
	Direct bool
	// Level is the level that it refers to, and From the one that it is written in.
	Level, From *Query
}

// A Call is a use of a function, or of a user's operator, type or collation.
type Call struct {
	Node  *pg.Node // nil for a type
	Query *Query
	Name  string
	// Overloads holds the functions that it may mean.
	Overloads []catalog.Overload
	// Identity is that of a user's type or collation.
	Identity string
	// Class holds where there are no overloads.
	Class catalog.Class
	// Sequence is the sequence that a sequence function names by a constant.
	Sequence *catalog.Relation
}

// Any reports whether test holds for an overload.
func (c *Call) Any(test func(*catalog.Overload) bool) bool {
	for i := range c.Overloads {
		if test(&c.Overloads[i]) {
			return true
		}
	}
	return false
}

// Is reports whether c may be of the class.
func (c *Call) Is(class catalog.Class) bool {
	return c.Class == class || c.Any(func(o *catalog.Overload) bool { return o.Class() == class })
}

// Volatile reports whether c may give another result each time.
func (c *Call) Volatile() bool { return c.Any((*catalog.Overload).Volatile) }

// Aggregate reports whether c may be of an aggregate function, with or without OVER.
func (c *Call) Aggregate() bool { return c.Any((*catalog.Overload).Aggregate) }

// ReturnsSet reports whether c may give several rows.
func (c *Call) ReturnsSet() bool {
	return c.Any(func(o *catalog.Overload) bool { return o.ReturnsSet })
}

// UserDefined reports whether c may be of a function that is not built in.
func (c *Call) UserDefined() bool {
	return c.Any(func(o *catalog.Overload) bool { return !o.BuiltIn() })
}

// Subquery returns the level that s reads, if it is a subquery, an expanded view or a CTE.
func (s *Source) Subquery() *Query {
	if s.cte != nil {
		return s.cte.Query
	}
	return s.subquery
}

// PrimaryKey returns the columns of a table's primary key. It is nil for any other source.
func (s *Source) PrimaryKey() (key []Column) {
	if s.Table == nil {
		return nil
	}
	for i, column := range s.Table.Columns {
		if column.PrimaryKey {
			key = append(key, Column{s, i})
		}
	}
	return key
}

// IsTarget reports whether s is the table that its level changes.
func (s *Source) IsTarget() bool { return s == s.Query.Target }

// Nameable reports whether s's alias reaches it from its level's WHERE.
func (s *Source) Nameable() bool {
	for join := s.Parent; join != nil; join = join.Parent {
		if join.Join.Alias != nil {
			return false
		}
	}
	return s.Alias != "" && !slices.ContainsFunc(s.Query.Sources, func(other *Source) bool { return other != s && other.Alias == s.Alias })
}

// Leaves yields s, or for a join the sources in it that are no joins.
func (s *Source) Leaves() iter.Seq[*Source] {
	return func(yield func(*Source) bool) { s.each(yield) }
}

func (s *Source) each(yield func(*Source) bool) bool {
	if s.Join == nil {
		return yield(s)
	}
	return s.Left.each(yield) && s.Right.each(yield)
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

// Definition returns the table's column that c is, or nil.
func (c Column) Definition() *catalog.Column {
	if c.Source.Table == nil {
		return nil
	}
	return &c.Source.Table.Columns[c.Index]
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

// Ref returns what n refers to, or nil if it is no reference.
func (s *Statement) Ref(n *pg.Node) *Ref { return s.refs[n] }

// Column returns the column that n is a plain reference to.
func (s *Statement) Column(n *pg.Node) (Column, bool) {
	if ref := s.refs[n]; ref != nil && ref.Kind == ColumnOf {
		return ref.Column, true
	}
	return Column{}, false
}

// IsColumn reports whether n is a plain reference to a column.
func (s *Statement) IsColumn(n *pg.Node, column Column) bool {
	other, ok := s.Column(n)
	return ok && other == column
}

// HasColumn reports whether one of exprs is a plain reference to a column.
func (s *Statement) HasColumn(exprs []*pg.Node, column Column) bool {
	return slices.ContainsFunc(exprs, func(n *pg.Node) bool { return s.IsColumn(n, column) })
}

// GroupsByKey reports whether the GROUP BY of a table's level lists all of its primary key.
// PostgreSQL then allows the table's other columns outside aggregates.
func (s *Statement) GroupsByKey(table *Source) bool {
	key := table.PrimaryKey()
	return key != nil && !slices.ContainsFunc(key, func(column Column) bool { return !s.HasColumn(table.Query.GroupBy, column) })
}

// Untyped reports whether n is NULL or a quoted constant, whose type depends on where it stands.
func (s *Statement) Untyped(n *pg.Node) bool {
	hole, _ := HoleOf(n)
	return n.GetAConst().GetIsnull() || n.GetAConst().GetSval() != nil ||
		hole.Kind == LiteralHole && s.Shape.Literals[hole.Index].Kind == String
}

// Call returns the call that n is, or nil.
func (s *Statement) Call(n *pg.Node) *Call { return s.calls[n] }

// SubLink returns the level of the subquery that n is, or nil.
func (s *Statement) SubLink(n *pg.Node) *Query { return s.sublinks[n] }

// Contents is what some expressions or FROM items hold, at their own level.
type Contents struct {
	Refs    []*Ref
	Calls   []*Call
	Queries []*Query
}

// Volatile reports whether any of the calls is.
func (c Contents) Volatile() bool { return slices.ContainsFunc(c.Calls, (*Call).Volatile) }

// Inspect returns what nodes hold.
func (s *Statement) Inspect(nodes ...*pg.Node) Contents {
	var c Contents
	for _, root := range nodes {
		Walk(root, func(m proto.Message) bool {
			if call := s.calls[m]; call != nil {
				c.Calls = append(c.Calls, call)
			}
			n, _ := m.(*pg.Node)
			if ref := s.refs[n]; ref != nil {
				c.Refs = append(c.Refs, ref)
			}
			if q := s.sublinks[n]; q != nil {
				c.Queries = append(c.Queries, q)
			}
			return n.GetSelectStmt() == nil
		})
	}
	return c
}
