package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A reference is a foreign key, and the query for a key that breaks it.
type reference struct {
	Name          string
	Child, Parent mapping.Name
	OrphanSQL     string
}

// checkReferences checks the foreign keys that PostgreSQL has not, between rows that have arrived and rows that did not come with them.
func (c *change) checkReferences(ctx context.Context) error {
	if len(c.flows) == 0 {
		return nil
	}
	references, err := link.Value[[]reference](ctx, c.home.Link, `
		SELECT jsonb_agg(jsonb_build_object('name', conname, 'child', shunt.name_of(conrelid), 'parent', shunt.name_of(confrelid),
		                                    'orphanSQL', shunt.orphan_sql(k)))
		FROM pg_constraint k WHERE contype = 'f' AND conparentid = 0 AND convalidated`)
	if err != nil {
		return err
	}
	for _, k := range references {
		for _, database := range c.unchecked(k) {
			if err := c.checkReference(ctx, k, c.link(database)); err != nil {
				return err
			}
		}
	}
	return nil
}

// unchecked returns the databases in which a foreign key needs checking, and can be checked before the switch.
func (c *change) unchecked(k reference) []string {
	child, parent := c.byName[k.Child], c.byName[k.Parent]
	sources := func(m *move, database string) (sources []string) {
		for _, source := range slices.Sorted(maps.Keys(m.routes)) {
			if slices.Contains(m.routes[source], database) {
				sources = append(sources, source)
			}
		}
		return sources
	}
	fillsParent := func(f *flow) bool { return f.Table == k.Parent || parent.Definition().Partitioned }
	if parent != nil && slices.ContainsFunc(c.lateFlows(), fillsParent) {
		return nil
	}
	databases := c.plan.Final(plan.Table(k.Child)).Targets
	if databases == nil {
		databases = []string{link.Home}
	}
	return slices.DeleteFunc(slices.Clone(databases), func(database string) bool {
		switch {
		case parent != nil && parent.refreshed == database, child != nil && child.refreshed == database:
			return false
		case child == nil || !child.reaches(database):
			return true
		case parent != nil && slices.Equal(sources(child, database), sources(parent, database)):
			return true
		}
		return c.mode != online &&
			slices.ContainsFunc(child.instances, func(inst *instance) bool { return inst.site.Name == database && !inst.gains })
	})
}

// checkReference allows for a parent that has been deleted since the last round: its children are gone after the next.
func (c *change) checkReference(ctx context.Context, k reference, in *link.Link) error {
	const rounds = 5
	for last, round := "", 0; round < rounds; round++ {
		orphan, err := link.Value[string](ctx, in, k.OrphanSQL)
		switch {
		case err != nil || orphan == "":
			return err
		case orphan == last:
			return sqlerr.New(pgerrcode.ForeignKeyViolation,
				fmt.Sprintf("%s %s would violate foreign key %q: %s lacks the key %s there", k.Child, in.Where(), k.Name, k.Parent, orphan),
				"The copies of the referenced table differ. pgshunt check lists them, and shunt.refresh_copy makes them equal.")
		}
		last = orphan
		if err := c.round(ctx); err != nil {
			return err
		}
	}
	return nil
}
