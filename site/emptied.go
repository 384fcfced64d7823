package site

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// A table that has moved away stays on its target, empty, so that its fence stops the routers that are out of date.
// DDL does not follow it there, so it is dropped once it is in the way. The SQL calls it a husk.

// emptied returns those tables.
func (s *Site) emptied(ctx context.Context, layout *mapping.Layout) (ids []definition.ID, err error) {
	tokens := []string{}
	for _, p := range layout.Placements {
		for _, h := range p.Holders {
			tokens = append(tokens, h.Token)
		}
	}
	names, err := link.Value[[]mapping.Name](ctx, s.Link, "SELECT shunt.husks($1, $2)", s.RouterID, query.JSON(tokens))
	for _, name := range names {
		if s.Accepts(name.Schema) {
			ids = append(ids, definition.RelationID(name))
		}
	}
	return ids, err
}

func (s *Site) dropEmptied(ctx context.Context, id definition.ID) error {
	s.Forget()
	return s.Write(ctx, fmt.Sprintf("SELECT shunt.drop_husk(pg_catalog.to_regclass(%s))", quote.Literal(id.SQL())))
}

// FreeName drops the emptied table that has a new table's name, if there is one.
func (s *Site) FreeName(ctx context.Context, layout *mapping.Layout, id definition.ID) error {
	if err := s.Load(ctx, []definition.ID{id}); err != nil || s.Get(id) == nil {
		return err
	}
	emptied, err := s.emptied(ctx, layout)
	if err != nil || !slices.Contains(emptied, id) {
		return err
	}
	return s.dropEmptied(ctx, id)
}

// DropOutdated drops the emptied tables that keep names, types or functions which home has since freed, but for those to keep.
func (s *Site) DropOutdated(ctx context.Context, layout *mapping.Layout, home *definition.Catalog, keep []definition.ID) error {
	emptied, err := s.emptied(ctx, layout)
	if err != nil {
		return err
	}
	emptied = slices.DeleteFunc(emptied, func(id definition.ID) bool { return slices.Contains(keep, id) })
	for _, catalog := range []*definition.Catalog{home, s.Catalog} {
		if err := catalog.Load(ctx, emptied); err != nil {
			return err
		}
	}
	outdated := slices.DeleteFunc(emptied, func(id definition.ID) bool { return !outdates(home.Get(id), s.Get(id)) })
	for _, id := range outdated {
		if err := s.dropEmptied(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// outdates reports whether an emptied table has something that home's table of its name lacks. Either may be nil.
func outdates(table, emptied *definition.Object) bool {
	return emptied != nil && (table == nil || table.Shape != emptied.Shape ||
		slices.ContainsFunc(table.Lacks(emptied), func(p definition.Part) bool { return p.Kind != definition.Grant }))
}
