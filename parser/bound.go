package parser

import (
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
	// Inquiry is empty after Bind. The compiler sets it when it adds holes that only the targets can fill.
	Inquiry Inquiry

	refs     map[*pg.Node]*Ref
	calls    map[proto.Message]*Call
	sublinks map[*pg.Node]*Query
}

// An Inquiry is what the targets must be asked, to fill the MeasuresHoles and SnapshotsHoles of a statement.
type Inquiry struct {
	// Storage, if set, is the call of shunt.storage that lists what they are to measure.
	Storage *Template
	// Snapshots is true if they are to export their snapshots.
	Snapshots bool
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
	// Class is the class of a call that has no overloads.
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
