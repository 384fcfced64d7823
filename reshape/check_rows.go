package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkSources refuses to move rows to or from a share that has misplaced ones, which the sweep would take for strays.
func (c *change) checkSources(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		for _, r := range s.replicas {
			if placed := c.snapshot.Relations[r.move.Name]; r.move.relocates && r.misleads() && placed.Key != "" {
				err := c.requirePlaces(ctx, r, placed.Distribution, placed.Key, "pgshunt check says how to put them right.")
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// checkAdopted refuses misplaced rows, and warns of copies that differ.
func (c *change) checkAdopted(ctx context.Context, m *move) error {
	rearranged := m.to.distribution != m.before.Distribution || m.to.key != m.before.Key
	for _, r := range m.replicas {
		var err error
		switch {
		case m.relocates:
		case m.to.key != "" && (r.role == adopt || r.role == stay && rearranged):
			err = c.checkPlaces(ctx, r)
		case r.role == adopt && m.source != nil && m.source != r:
			err = c.compareCopies(ctx, r, m.source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkPlaces requires a share to have only the rows that the new layout puts there.
func (c *change) checkPlaces(ctx context.Context, r *replica) error {
	d, err := c.plan.layout.Distribution(r.move.to.distribution)
	if err != nil {
		return err
	}
	return c.requirePlaces(ctx, r, d, r.move.to.key,
		"Give the method, bounds and targets by which the rows were divided, or bring all the rows to home and repeat the call.")
}

func (c *change) requirePlaces(ctx context.Context, r *replica, d *mapping.Distribution, key, hint string) error {
	misplaced, err := link.Value[int64](ctx, r.site.Link,
		fmt.Sprintf("SELECT count(*) FROM ONLY %s WHERE %s <> %d", r.move.id().SQL(), d.TargetSQL(key), c.numberOf(r.site.Name)))
	if err != nil || misplaced == 0 {
		return err
	}
	return sqlerr.New(pgerrcode.CheckViolation,
		fmt.Sprintf("table %s has %s misplaced on %s: by %q they belong on other targets", r.move.Name, rowCount(misplaced), r.site, key), hint)
}

func (c *change) compareCopies(ctx context.Context, r, source *replica) error {
	same, err := sameRows(ctx, r.move.Name, r.site, source.site)
	if err == nil && !same {
		c.warning(fmt.Sprintf("the copies of table %s on %s and %s differ", r.move.Name, source.site.Name, r.site.Name),
			"A read sees the rows of whichever copy it uses. To make them equal, call shunt.refresh_copy for the one that is wrong.")
	}
	return err
}

func sameRows(ctx context.Context, table mapping.Name, a, b *site) (bool, error) {
	first, err := carry.TakeDigest(ctx, a.Link, table, "true")
	if err != nil {
		return false, err
	}
	second, err := carry.TakeDigest(ctx, b.Link, table, "true")
	return first == second, err
}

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
		SELECT jsonb_agg(jsonb_build_object('name', conname, 'child', shunt.name_of(conrelid), 'parent', shunt.name_of(confrelid), 'orphanSQL', shunt.orphan_sql(k)))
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
	child, parent := c.plan.bySubject[subject{k.Child, mapping.Table}], c.plan.bySubject[subject{k.Parent, mapping.Table}]
	sources := func(m *move, database string) (sources []string) {
		for _, source := range slices.Sorted(maps.Keys(m.routes)) {
			if slices.Contains(m.routes[source], database) {
				sources = append(sources, source)
			}
		}
		return sources
	}
	if parent != nil && slices.ContainsFunc(c.flowsBefore(false), func(f *flow) bool { return f.Table == k.Parent || parent.object().Partitioned }) {
		return nil
	}
	databases := c.plan.final(subject{k.Child, mapping.Table}).targets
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
		return c.way != online && slices.ContainsFunc(child.replicas, func(r *replica) bool { return r.site.Name == database && !r.gains })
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
		if last, err = orphan, c.round(ctx); err != nil {
			return err
		}
	}
	return nil
}
