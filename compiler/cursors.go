package compiler

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

func (c *compilation) declare(s *pg.DeclareCursorStmt) (*Program, error) {
	description, err := c.Home.Describe(c.Shape.Text, c.Types) // it knows which options go together
	const binary, scroll, noScroll, hold = 0x1, 0x2, 0x4, 0x20 // PostgreSQL's CURSOR_OPT flags
	has := func(flag int32) bool { return s.Options&flag != 0 }
	return &Program{Action: &Declare{s.Portalname, has(scroll), has(noScroll), has(hold), has(binary)}, Description: &description}, err
}

var (
	pgCursors   = mapping.Name{Schema: "pg_catalog", Object: "pg_cursors"}
	homeCursors = mapping.Name{Schema: "shunt", Object: "home_cursors"}
)

// allCursors is what pg_cursors means to a client: the cursors that the router knows of, and any others at home.
var allCursors = `
	WITH known AS (SELECT * FROM pg_catalog.json_to_recordset(` + parser.Hole{Kind: parser.CursorsHole}.String() + `::pg_catalog.json)
		AS c (name pg_catalog.text, statement pg_catalog.text, is_holdable boolean, is_binary boolean, is_scrollable boolean,
		      creation_time pg_catalog.timestamptz))
	SELECT * FROM shunt.home_cursors WHERE name NOT IN (SELECT name FROM known) UNION ALL SELECT * FROM known`

// sessionViews is a catalog in which pg_cursors is a view to be expanded.
type sessionViews struct{ catalog.Catalog }

func (s sessionViews) LookUp(keys []catalog.Key) ([]catalog.Entry, error) {
	entries, err := s.Catalog.LookUp(keys)
	for _, entry := range entries {
		if entry.Relation != nil && entry.Relation.Name == pgCursors {
			entry.Relation.View = &catalog.View{Definition: allCursors, Readable: true, PartlyReadable: true}
		}
	}
	return entries, err
}
