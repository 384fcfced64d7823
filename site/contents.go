package site

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// Contents is what shunt.inspect says of a table on a target.
type Contents struct {
	Token      string
	Staged     bool // a change loaded it, and is not known here to have committed
	StagedRows bool // it has rows from that load
	OtherRows  bool
}

// HasRows reports whether the table exists and has any row.
func (f *Contents) HasRows() bool { return f != nil && (f.StagedRows || f.OtherRows) }

// State returns what home has recorded of the table, or "" if no change that brought it in has committed.
func (f *Contents) State(p *mapping.Placement) mapping.State {
	if f != nil && p != nil {
		for _, h := range p.Holders {
			if h.Token == f.Token {
				return h.State
			}
		}
	}
	return ""
}

// Disposable reports whether a table's rows are nobody's: stale, or loaded by a change that failed.
func (f *Contents) Disposable(p *mapping.Placement) bool {
	state := f.State(p)
	return state == mapping.Stale || state == mapping.Moved || f != nil && state == "" && f.Staged && !f.OtherRows
}

// Inspect returns the contents of some tables, and nil for each that the target lacks.
func (s *Site) Inspect(ctx context.Context, tables ...definition.ID) ([]*Contents, error) {
	return link.Value[[]*Contents](ctx, s.Link, `
		SELECT jsonb_agg(shunt.inspect(shunt.find_relation(id ->> 'schema', id ->> 'name'), $2) ORDER BY n)
		FROM jsonb_array_elements($1) WITH ORDINALITY e (id, n)`, query.JSON(tables), s.RouterID)
}

// Misplaced tells of the rows of a distributed table that belong on other targets.
type Misplaced struct {
	Count   int64
	Example string // one of their keys, as SQL
}

// FindMisplaced reads a table whose key is divided by d. db is the site's own number.
func (s *Site) FindMisplaced(
	ctx context.Context, table mapping.Name, key string, d *mapping.Distribution, db mapping.Database,
) (Misplaced, error) {
	return link.Value[Misplaced](ctx, s.Link, fmt.Sprintf(
		"SELECT jsonb_build_object('count', count(*), 'example', min(quote_nullable(%s))) FROM ONLY %s WHERE %s",
		quote.Ident(key), definition.RelationID(table).SQL(), d.MisplacedSQL(key, db)))
}
