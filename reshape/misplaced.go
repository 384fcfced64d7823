package reshape

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkSources refuses to move rows to or from a share that has misplaced ones, which the sweep would take for strays.
func (c *change) checkSources(ctx context.Context) error {
	return site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error {
		for _, inst := range s.instances {
			if placed := c.snapshot.Relations[inst.move.Name]; inst.move.relocates && inst.changesRows() && placed.Key != "" {
				err := c.requirePlaces(ctx, inst, placed.Distribution, placed.Key, "pgshunt check says how to put them right.")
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
	rearranged := m.To.Distribution != m.Before.Distribution || m.To.Key != m.Before.Key
	for _, inst := range m.instances {
		var err error
		switch {
		case m.relocates:
		case m.To.Key != "" && (inst.action == adopt || inst.action == stay && rearranged):
			err = c.checkPlaces(ctx, inst)
		case inst.action == adopt && m.source != nil && m.source != inst:
			err = c.compareCopies(ctx, inst, m.source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkPlaces requires a share to have only the rows that the new layout puts there.
func (c *change) checkPlaces(ctx context.Context, inst *instance) error {
	d, err := c.plan.Layout.Distribution(inst.move.To.Distribution)
	if err != nil {
		return err
	}
	return c.requirePlaces(ctx, inst, d, inst.move.To.Key,
		"Give the method, bounds and targets by which the rows were divided, or bring all the rows to home and repeat the call.")
}

func (c *change) requirePlaces(ctx context.Context, inst *instance, d *mapping.Distribution, key, hint string) error {
	misplaced, err := inst.site.FindMisplaced(ctx, inst.move.Name, key, d, c.numberOf(inst.site.Name))
	if err != nil || misplaced.Count == 0 {
		return err
	}
	return sqlerr.New(pgerrcode.CheckViolation,
		fmt.Sprintf("table %s has %s misplaced on %s: by %q they belong on other targets",
			inst.move.Name, rowCount(misplaced.Count), inst.site, key), hint)
}

func (c *change) compareCopies(ctx context.Context, inst, source *instance) error {
	same, err := carry.SameRows(ctx, inst.move.Name, inst.site.Link, source.site.Link)
	if err == nil && !same {
		c.warn.Say(fmt.Sprintf("the copies of table %s on %s and %s differ", inst.move.Name, source.site.Name, inst.site.Name),
			"A read sees the rows of whichever copy it uses. To make them equal, call shunt.refresh_copy for the one that is wrong.")
	}
	return err
}
