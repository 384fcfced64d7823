package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// assignSites works out what each target must have, and checks that it accepts all of it.
func (c *change) assignSites(ctx context.Context) error {
	roots := map[*participant][]definition.ID{}
	for _, m := range c.plan.Moves {
		for _, target := range m.To.Targets {
			s, err := c.siteFor(ctx, target, m.Schema)
			if err != nil {
				return err
			}
			s.active, roots[s] = true, append(roots[s], definition.IDs(m.Objects)...)
			if m.Kind == mapping.Table {
				c.byName[m.Name].addInstance(s, undecided)
			}
		}
	}
	missed := map[string]bool{}
	for _, m := range c.tables {
		if err := c.assignLeavers(ctx, m, missed); err != nil {
			return err
		}
	}

	portable, err := c.portableFunctions(ctx)
	if err != nil {
		return err
	}
	for _, s := range c.activeSites() {
		if s.objects, err = c.home.Closure(ctx, roots[s]); err != nil {
			return err
		}
		if err := s.RequireSchemasOf(s.objects); err != nil {
			return err
		}
		for schema, closures := range portable {
			if slices.ContainsFunc(roots[s], func(id definition.ID) bool { return id.Schema == schema }) {
				s.portable = append(s.portable, closures...)
			}
		}
		s.portable = slices.DeleteFunc(s.portable, func(closure []*definition.Object) bool { return s.RequireSchemasOf(closure) != nil })
	}
	return nil
}

// assignLeavers adds the targets that have a table's rows and will not serve them. Unless the rows move,
// one that cannot be told is left out, or a dead target could never leave the layout. missed holds those found unreachable.
func (c *change) assignLeavers(ctx context.Context, m *move, missed map[string]bool) error {
	for _, h := range m.Before.Holders {
		leaves := h.State == mapping.Current || h.State == mapping.Kept && (m.To.Targets != nil || m.Homeward)
		if !leaves || slices.Contains(m.To.Targets, h.Target) || missed[h.Target] && !m.relocates {
			continue
		}
		s, err := c.siteFor(ctx, h.Target, m.Schema)
		switch {
		case ctx.Err() != nil:
			return sqlerr.Canceled()
		case err == nil:
			s.active = true
			m.addInstance(s, leave)
		case m.relocates:
			return err
		case h.State == mapping.Current:
			missed[h.Target] = s == nil
			c.warn.Say(fmt.Sprintf("%s leaves target %q without that target being told: %s",
				m.Name, h.Target, sqlerr.From(err).Message), "")
		}
	}
	return nil
}

const portableFunctionsSQL = `
	SELECT jsonb_agg(id ORDER BY p.oid)
	FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang, shunt.object_id('pg_proc', p.oid) id
	WHERE p.oid >= 16384 AND p.prokind = 'f' AND p.provolatile = 'i' AND p.proparallel = 's'
	  AND l.lanname IN ('sql', 'plpgsql') AND id ->> 'kind' = 'function'`

// portableFunctions returns, for the schemas that gain a place, the closure of each function that gives the same answer anywhere.
func (c *change) portableFunctions(ctx context.Context) (map[string][][]*definition.Object, error) {
	placing := map[string]bool{}
	for _, m := range c.plan.Moves {
		placing[m.Schema] = placing[m.Schema] || m.To.Targets != nil
	}
	ids, err := link.Value[[]definition.ID](ctx, c.home.Link, portableFunctionsSQL)
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id definition.ID) bool { return !placing[id.Schema] })
	if err := c.home.Load(ctx, ids); err != nil {
		return nil, err
	}
	portable := map[string][][]*definition.Object{}
	for _, id := range ids {
		closure, err := c.home.Closure(ctx, []definition.ID{id})
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(closure, plan.MayTouchRelation) {
			portable[id.Schema] = append(portable[id.Schema], closure)
		}
	}
	return portable, nil
}
