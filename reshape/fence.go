package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// fence stops routers that have not seen this change from writing the sites' tables, or reading those whose rows change.
func (c *change) fence(ctx context.Context) error {
	type fenced struct {
		Relation string `json:"relation"`
		Reads    bool   `json:"reads"`
		Leaves   bool   `json:"leaves"`
		Token    string `json:"token"`
		Staged   bool   `json:"staged"`
	}
	return site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error {
		tables := []fenced{}
		for _, inst := range s.instances {
			if inst.action != leave || inst.found != nil {
				// One that has served before may have been dropped or created anew, without the fence that it had.
				reads := inst.changesRows() || inst.action == fill && (inst.found != nil || c.snapshot.Shifts[inst.move.Name] > 0)
				tables = append(tables, fenced{inst.move.ID().SQL(), reads, inst.action == leave, inst.token, inst.action == fill})
			}
		}
		return s.Exec(ctx, `
			SELECT shunt.set_fence(relation, $2), CASE WHEN reads THEN shunt.fence_reads(relation, $2) END,
			       CASE WHEN NOT leaves THEN shunt.hold(relation, $3, token, staged) END
			FROM jsonb_to_recordset($1) t (relation regclass, reads boolean, leaves boolean, token text, staged boolean)`,
			query.JSON(tables), query.JSON(c.number), c.plan.Layout.RouterID)
	})
}

// fenceBatch is how many tables fenceIfDisabled locks at once.
const fenceBatch = 100

// fenceIfDisabled stops the writes of routers that have not seen routing go off.
// Routing can be turned off whatever state the targets are in, so a failure is only a warning.
func (c *change) fenceIfDisabled(ctx context.Context) error {
	if c.plan.Layout.Enabled || !c.snapshot.Enabled {
		return nil
	}
	for _, target := range slices.Sorted(maps.Keys(c.plan.Layout.Targets)) {
		if err := c.fenceAll(ctx, target); ctx.Err() != nil {
			return sqlerr.Canceled()
		} else if err != nil {
			c.warn.Say(fmt.Sprintf("other routers may write to target %q for a moment longer: %s", target, sqlerr.From(err).Message), "")
		}
	}
	return nil
}

func (c *change) fenceAll(ctx context.Context, target string) error {
	s, err := c.site(ctx, target)
	if err != nil {
		return err
	}
	var tables []string
	for _, p := range c.plan.Layout.Placements {
		if p.Kind == mapping.Table && slices.Contains(p.Targets(mapping.Current), target) && s.Accepts(p.Schema) {
			tables = append(tables, definition.RelationID(p.Name).SQL())
		}
	}
	for batch := range slices.Chunk(tables, fenceBatch) {
		err := s.Exec(ctx, `
			SELECT shunt.set_fence(t::regclass, $2)
			FROM shunt.begin_visit($3, $2), jsonb_array_elements_text($1) t`, query.JSON(batch), query.JSON(c.number), c.plan.Layout.RouterID)
		if err != nil {
			return err
		}
	}
	return nil
}
