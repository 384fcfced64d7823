package compiler

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// sessionDefinitions redefines two of PostgreSQL's views, so that they list the objects that the router keeps besides home's.
var sessionDefinitions = map[mapping.Name]string{
	{Schema: "pg_catalog", Object: "pg_cursors"}: `
		WITH known AS (` + recordsetQuery("home_cursors", parser.Hole{Kind: parser.CursorsHole}) + `)
		SELECT * FROM shunt.home_cursors WHERE name NOT IN (SELECT name FROM known) UNION ALL SELECT * FROM known`,
	{Schema: "pg_catalog", Object: "pg_prepared_statements"}: `
		SELECT * FROM shunt.home_statements UNION ALL ` + recordsetQuery("home_statements", parser.Hole{Kind: parser.StatementsHole}),
}

// sessionSources are the views that those read.
var sessionSources = []mapping.Name{{Schema: "shunt", Object: "home_cursors"}, {Schema: "shunt", Object: "home_statements"}}

// An ActivityView is a view of the router itself. It is the index of an ActivityHole.
type ActivityView int

// The views.
const (
	ClientsView ActivityView = iota
	PoolsView
	StatementsView
)

var activityDefinitions = map[mapping.Name]string{
	{Schema: "shunt", Object: "clients"}:    recordsetQuery("clients", ClientsView.hole()),
	{Schema: "shunt", Object: "pools"}:      recordsetQuery("pools", PoolsView.hole()),
	{Schema: "shunt", Object: "statements"}: recordsetQuery("statements", StatementsView.hole()),
}

func (v ActivityView) hole() parser.Hole {
	return parser.Hole{Kind: parser.ActivityHole, Index: int(v)}
}

// showsActivity reports whether a statement has had an ActivityView expanded.
func showsActivity(statement *parser.Statement) bool {
	return slices.ContainsFunc(statement.Calls, func(call *parser.Call) bool {
		return slices.ContainsFunc(call.Node.GetFuncCall().GetArgs(), func(argument *pg.Node) bool {
			hole, _ := parser.HoleOf(argument.GetTypeCast().GetArg())
			return hole.Kind == parser.ActivityHole
		})
	})
}

// recordsetQuery returns a query for the rows that fill a hole, which have the columns of a view in the schema shunt.
func recordsetQuery(view string, hole parser.Hole) string {
	return "SELECT * FROM pg_catalog.json_populate_recordset(NULL::shunt." + view + ", " + hole.String() + "::pg_catalog.json)"
}

// sessionViews is a catalog in which the sessionDefinitions and the activityDefinitions are views to be expanded.
type sessionViews struct{ catalog.Catalog }

func (s sessionViews) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	entries, err := s.Catalog.LookUp(keys)
	for _, entry := range entries {
		if r := entry.Relation; r != nil && sessionDefinitions[r.Name] != "" {
			r.View = &catalog.View{Definition: sessionDefinitions[r.Name], Readable: true, PartlyReadable: true}
		} else if r != nil && r.View != nil && activityDefinitions[r.Name] != "" {
			r.View = &catalog.View{
				Definition: activityDefinitions[r.Name], Readable: r.View.Readable, PartlyReadable: r.View.PartlyReadable,
			}
		}
	}
	return entries, err
}
