package parser

import (
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
)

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

// Definition returns the table's column that c is, or nil.
func (c Column) Definition() *catalog.Column {
	if c.Source.Table == nil {
		return nil
	}
	return &c.Source.Table.Columns[c.Index]
}

// Using returns the pairs of columns that USING or NATURAL compares, as far as they are known.
func (s *Source) Using() (pairs [][2]Column) {
	for _, name := range s.usingNames() {
		if l, r := s.Left.find(name), s.Right.find(name); l >= 0 && r >= 0 {
			pairs = append(pairs, [2]Column{s.Left.Columns[l].origin, s.Right.Columns[r].origin})
		}
	}
	return pairs
}

func (s *Source) usingNames() []string {
	names := Strings(s.Join.UsingClause)
	for _, column := range s.Left.Columns {
		if s.Join.IsNatural && s.Right.find(column.Name) >= 0 {
			names = append(names, column.Name)
		}
	}
	return names
}

func (s *Source) find(name string) int {
	return slices.IndexFunc(s.Columns, func(c SourceColumn) bool { return c.Name == name })
}

func (s *Source) count(name string) int {
	n := 0
	for _, column := range s.Columns {
		if column.Name == name {
			n++
		}
	}
	return n
}

func (s *Source) hasSystemColumn(name string) bool {
	return s.Table != nil && slices.Contains([]string{"ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"}, name)
}
