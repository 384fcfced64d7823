package reshape

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/reshape/link"
	"github.com/pgshunt/pgshunt/sqlerr"
)

func (c *change) beginSeals(ctx context.Context) error { return c.eachSite(ctx, c.begin) }

// finishSeals marks the staged tables as serving, and keeps the stale ones from constraining them.
func (c *change) finishSeals(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		serving := []string{}
		for _, r := range s.replicas {
			if r.role != leave {
				serving = append(serving, r.move.id().SQL())
			}
		}
		err := s.Exec(ctx, `
			UPDATE shunt.holding SET staged_by = NULL WHERE relation IN (SELECT jsonb_array_elements_text($1)::regclass)
			RETURNING shunt.drop_plan_check(relation, 'shunt_fence_')`, query.JSON(serving))
		if err != nil {
			return err
		}
		return c.dropDeadKeys(ctx, s, c.placementAfter)
	})
}

// commitSeals follows home's COMMIT, and so cannot fail the change.
func (c *change) commitSeals(ctx context.Context) {
	for _, s := range c.activeSites() {
		if err := s.Script(ctx, "COMMIT"); err != nil {
			c.warning(fmt.Sprintf("the layout has changed, but %s was not tidied: %s", s, sqlerr.From(err).Message),
				"Repeat a call that places a table there.")
		}
	}
}

func (c *change) placementBefore(table mapping.Name) *mapping.Placement {
	return c.plan.placed[subject{table, mapping.Table}]
}

func (c *change) placementAfter(table mapping.Name) *mapping.Placement {
	if m := c.plan.bySubject[subject{table, mapping.Table}]; m != nil {
		return new(m.after())
	}
	return c.placementBefore(table)
}

// dropDeadKeys drops the foreign keys of a site's tables that are stale, or staged by a change that failed.
// Their rows would otherwise keep rows from being deleted in the tables that serve.
func (c *change) dropDeadKeys(ctx context.Context, s *site, placement func(mapping.Name) *mapping.Placement) error {
	keys, err := link.Value[[]struct {
		mapping.Name
		contents
		Removal string
	}](ctx, s.Link, `
		SELECT jsonb_agg(jsonb_build_object('schema', n.nspname, 'object', c.relname, 'token', h.token, 'staged', h.staged_by IS NOT NULL,
			'removal', format('ALTER TABLE %s DROP CONSTRAINT %I', h.relation, k.conname)))
		FROM shunt.held h JOIN pg_constraint k ON k.conrelid = h.relation AND k.contype = 'f' AND k.conparentid = 0
		JOIN pg_class c ON c.oid = h.relation JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE h.router_id = $1`, c.plan.layout.RouterID)
	if err != nil {
		return err
	}
	var script []string
	for _, k := range keys {
		if k.disposable(placement(k.Name)) && slices.Contains(s.accepted, k.Schema) {
			script = append(script, k.Removal)
		}
	}
	return s.Script(ctx, strings.Join(script, ";\n"))
}
