package reshape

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

// husks returns the emptied tables that moves have left on a site.
func (c *change) husks(ctx context.Context, s *site) (ids []definition.ID, err error) {
	tokens := []string{}
	for _, p := range c.plan.layout.Placements {
		for _, h := range p.Holders {
			tokens = append(tokens, h.Token)
		}
	}
	names, err := link.Value[[]mapping.Name](ctx, s.Link, "SELECT shunt.husks($1, $2)", c.plan.layout.RouterID, query.JSON(tokens))
	for _, name := range names {
		if slices.Contains(s.accepted, name.Schema) {
			ids = append(ids, definition.RelationID(name))
		}
	}
	return ids, err
}

func (s *site) dropHusk(ctx context.Context, id definition.ID) error {
	s.Forget()
	return s.Write(ctx, fmt.Sprintf("SELECT shunt.drop_husk(pg_catalog.to_regclass(%s))", quote.Literal(id.SQL())))
}

// vacate drops the husk that has a new table's name, if there is one.
func (c *change) vacate(ctx context.Context, s *site, id definition.ID) error {
	if err := s.Load(ctx, []definition.ID{id}); err != nil || s.Get(id) == nil {
		return err
	}
	husks, err := c.husks(ctx, s)
	if err != nil || !slices.Contains(husks, id) {
		return err
	}
	return s.dropHusk(ctx, id)
}

// dropOutdatedHusks drops those that keep names, types or functions which home has since freed. One that is about to be filled is left to clear.
func (c *change) dropOutdatedHusks(ctx context.Context, s *site) error {
	husks, err := c.husks(ctx, s)
	if err != nil {
		return err
	}
	husks = slices.DeleteFunc(husks, func(id definition.ID) bool {
		return slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.role != stay && r.move.id() == id })
	})
	for _, catalog := range []*definition.Catalog{c.home, s.Catalog} {
		if err := catalog.Load(ctx, husks); err != nil {
			return err
		}
	}
	for _, id := range slices.DeleteFunc(husks, func(id definition.ID) bool { return !outdates(c.home.Get(id), s.Get(id)) }) {
		if err := s.dropHusk(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// outdates reports whether a husk has something that home's table of its name lacks. Either may be nil.
func outdates(table, husk *definition.Object) bool {
	return husk != nil && (table == nil || table.Shape != husk.Shape ||
		slices.ContainsFunc(table.Lacks(husk), func(p definition.Part) bool { return p.Kind != definition.Grant }))
}

// freesNames reports whether a change drops what a husk may use, or takes a name that one may have.
func freesNames(c definition.Change) bool {
	if c.After == nil {
		return c.Before.Kind != definition.Relation
	}
	return c.After.ID != c.Before.ID
}
