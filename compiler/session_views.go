package compiler

import (
	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// sessionDefinitions says what two of PostgreSQL's views mean to a client: what the router keeps for it, and what home does.
var sessionDefinitions = map[mapping.Name]string{
	{Schema: "pg_catalog", Object: "pg_cursors"}: `
		WITH known AS (` + kept("home_cursors", parser.CursorsHole) + `)
		SELECT * FROM shunt.home_cursors WHERE name NOT IN (SELECT name FROM known) UNION ALL SELECT * FROM known`,
	{Schema: "pg_catalog", Object: "pg_prepared_statements"}: `
		SELECT * FROM shunt.home_statements UNION ALL ` + kept("home_statements", parser.StatementsHole),
}

// sessionSources are the views that those read.
var sessionSources = []mapping.Name{{Schema: "shunt", Object: "home_cursors"}, {Schema: "shunt", Object: "home_statements"}}

// kept returns a query for the rows that fill a hole, which have the columns of one of the sessionSources.
func kept(view string, kind parser.HoleKind) string {
	return "SELECT * FROM pg_catalog.json_populate_recordset(NULL::shunt." + view + ", " + parser.Hole{Kind: kind}.String() + "::pg_catalog.json)"
}

// sessionViews is a catalog in which the sessionDefinitions are views to be expanded.
type sessionViews struct{ catalog.Catalog }

func (s sessionViews) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	entries, err := s.Catalog.LookUp(keys)
	for _, entry := range entries {
		if r := entry.Relation; r != nil && sessionDefinitions[r.Name] != "" {
			r.View = &catalog.View{Definition: sessionDefinitions[r.Name], Readable: true, PartlyReadable: true}
		}
	}
	return entries, err
}
