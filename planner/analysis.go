package planner

import (
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// An analysis is what is known of a statement before any part of it is placed: where its tables are,
// where its calls can run, and what its conditions imply. Its methods answer questions and decide nothing.
type analysis struct {
	Statement *parser.Statement
	Layout    *mapping.Snapshot

	// allTables holds each occurrence of a table, in the order of the text, and tables finds them by source.
	allTables []*Table
	tables    map[*parser.Source]*Table
	// callPlaces holds the databases in which each call keeps its meaning.
	callPlaces map[*parser.Call]mapping.Set
	// fetched holds the calls of currval that can run anywhere, because their values are read beforehand.
	fetched []FetchedCall
	// inLists holds the subqueries of IN whose rows matter only if they match.
	inLists map[*parser.Query]bool
	filters map[*parser.Source][]filter // what filtersOn has returned
}

// analyze fails if a table or a function of the statement has no target that can serve it.
func analyze(statement *parser.Statement, layout *mapping.Snapshot) (*analysis, error) {
	an := &analysis{
		Statement:  statement,
		Layout:     layout,
		tables:     map[*parser.Source]*Table{},
		callPlaces: map[*parser.Call]mapping.Set{},
		inLists:    map[*parser.Query]bool{},
		filters:    map[*parser.Source][]filter{},
	}
	for _, source := range statement.Tables {
		t, err := locateTable(layout, source)
		if err != nil {
			return nil, err
		}
		an.tables[source] = t
		an.allTables = append(an.allTables, t)
	}
	for _, call := range statement.Calls {
		place, err := an.locateCall(call)
		if err != nil {
			return nil, err
		}
		an.callPlaces[call] = place
	}
	for _, call := range statement.Calls {
		if an.mustFetchCurrVal(call) {
			an.fetched = append(an.fetched, FetchedCall{call, an.callPlaces[call].Nth(0)})
			an.callPlaces[call] = mapping.Everywhere
		}
	}
	an.findInLists()
	return an, nil
}

// columnDefinition returns the table's column that a column is, through any subqueries, or nil.
func (an *analysis) columnDefinition(column parser.Column) *catalog.Column {
	if inner, ok := an.Statement.Column(innerExpr(column)); ok {
		return an.columnDefinition(inner)
	}
	return column.Definition()
}

// hasFamily reports whether a column's equality is that of the family's keys.
func (an *analysis) hasFamily(column parser.Column, family datum.Family) bool {
	definition := an.columnDefinition(column)
	if definition == nil || !definition.Deterministic {
		return false
	}
	own, _ := datum.FamilyOf(definition.Type)
	return own == family
}

// isConstant reports whether n has one value throughout an execution, which home can evaluate by itself.
func (an *analysis) isConstant(n *pg.Node) bool {
	contents, plain := an.Statement.Inspect(n), true
	parser.Walk(n, func(m proto.Message) bool {
		switch m.(type) {
		case *pg.CollateClause, *pg.SetToDefault, *pg.GroupingFunc:
			plain = false
		}
		return plain
	})
	return plain && contents.Refs == nil && contents.Queries == nil && !slices.ContainsFunc(contents.Calls, func(call *parser.Call) bool {
		return call.Volatile() || call.ReturnsSet() || call.Is(catalog.OneDatabase) || an.onlyOnTargets(call) ||
			call.Node.GetFuncCall().GetOver() != nil || call.Aggregate()
	})
}

// writesTarget reports whether a level changes a table that is not at home.
func (an *analysis) writesTarget(q *parser.Query) bool {
	t := an.tables[q.Target]
	return t != nil && t.Relation != nil
}

// dependsOnGroupedKey reports whether GROUP BY lists the primary key of a column's table, and not the column itself.
func (an *analysis) dependsOnGroupedKey(column parser.Column, kind parser.RefKind) bool {
	if column.Source == nil || !an.Statement.GroupsByKey(column.Source) {
		return false
	}
	listed := func(item parser.GroupItem) bool { return an.Statement.IsColumn(item.Expr, column) }
	return kind != parser.ColumnOf || !slices.ContainsFunc(column.Source.Query.GroupItems, listed)
}

// withSystemColumn yields the table of each reference to one of the system columns.
func (an *analysis) withSystemColumn(name string) iter.Seq[*Table] {
	return func(yield func(*Table) bool) {
		for _, q := range an.Statement.Queries {
			for _, ref := range q.Refs {
				if ref.Kind != parser.SystemOf {
					continue
				}
				if _, column := parser.SplitName(ref.Node.GetColumnRef().Fields); column == name && !yield(an.tables[ref.Column.Source]) {
					return
				}
			}
		}
	}
}
