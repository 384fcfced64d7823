package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/reshape/definition"
	"github.com/pgshunt/pgshunt/reshape/link"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// createDefinitions leaves each table that is to be filled empty and without triggers, and fences all the tables.
func (c *change) createDefinitions(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		if err := s.clear(ctx); err != nil {
			return err
		}
		s.build = definition.NewBuild(s.Catalog, s.objects)
		if err := s.build.Create(ctx); err != nil {
			return err
		}
		return c.fence(ctx, s)
	})
}

// clear takes from the existing tables that are to be filled whatever would act on a load. Complete puts it back.
func (s *site) clear(ctx context.Context) error {
	var keys, rest, emptied, dropped []string
	for _, r := range s.replicas {
		if r.role != fill || r.found == nil {
			continue
		}
		want, have := r.move.object(), s.Get(r.move.id())
		disposable := r.found.disposable(&r.move.before)
		if disposable && have.Shape != want.Shape {
			dropped = append(dropped, have.SQL())
			continue
		}
		if disposable && r.found.hasRows() {
			emptied, r.fresh = append(emptied, have.SQL()), true
		}
		outdated := want.Lacks(have)
		for _, p := range slices.Backward(have.Parts) {
			switch {
			case p.Kind == definition.ForeignKey:
				keys = append(keys, p.Removal)
			case p.Kind == definition.Trigger, p.Kind == definition.RowSecurity,
				disposable && p.Kind != definition.Grant && slices.ContainsFunc(outdated, p.Equal):
				rest = append(rest, p.Removal)
			}
		}
	}
	script := slices.Concat(keys, rest)
	if emptied != nil {
		script = append(script, "TRUNCATE "+strings.Join(emptied, ", "))
	}
	if dropped != nil {
		script = append(script, "DROP TABLE "+strings.Join(dropped, ", "))
		s.Forget()
	}
	return s.Script(ctx, strings.Join(script, ";\n"))
}

// fence stops routers that have not seen this change from writing the site's tables, or reading those that leave.
func (c *change) fence(ctx context.Context, s *site) error {
	type fenced struct {
		Relation string `json:"relation"`
		Leaves   bool   `json:"leaves"`
		Token    string `json:"token"`
		Staged   bool   `json:"staged"`
	}
	var tables []fenced
	for _, r := range s.replicas {
		if r.role != leave || r.found != nil {
			r.fresh = r.fresh || s.build.Created(r.move.id())
			tables = append(tables, fenced{r.move.id().SQL(), r.role == leave, r.token, r.role == fill})
		}
	}
	if tables == nil {
		return nil
	}
	return s.Exec(ctx, `
		SELECT shunt.set_fence(relation, $2, leaves), CASE WHEN NOT leaves THEN shunt.hold(relation, $3, token, staged) END
		FROM jsonb_to_recordset($1) t (relation regclass, leaves boolean, token text, staged boolean)`,
		query.JSON(tables), query.JSON(c.number), c.plan.layout.RouterID)
}

// fenceBatch is how many tables fenceIfDisabled locks at once.
const fenceBatch = 100

// fenceIfDisabled stops the writes of routers that have not seen routing go off.
// Routing can be turned off whatever state the targets are in, so a failure is only a warning.
func (c *change) fenceIfDisabled(ctx context.Context) error {
	if c.plan.layout.Enabled || !c.snapshot.Enabled {
		return nil
	}
	for _, target := range slices.Sorted(maps.Keys(c.plan.layout.Targets)) {
		if err := c.fenceAll(ctx, target); ctx.Err() != nil {
			return link.ErrCanceled()
		} else if err != nil {
			c.warning(fmt.Sprintf("other routers may write to target %q for a moment longer: %s", target, sqlerr.From(err).Message), "")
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
	for _, p := range c.plan.layout.Placements {
		if p.Kind == mapping.Table && slices.Contains(p.Targets(mapping.Current), target) && slices.Contains(s.accepted, p.Schema) {
			tables = append(tables, definition.RelationID(p.Name).SQL())
		}
	}
	for batch := range slices.Chunk(tables, fenceBatch) {
		err := s.Exec(ctx, `
			SELECT shunt.set_fence(t::regclass, $2, false)
			FROM shunt.begin_visit($3, $2), jsonb_array_elements_text($1) t`, query.JSON(batch), query.JSON(c.number), c.plan.layout.RouterID)
		if err != nil {
			return err
		}
	}
	return nil
}

// completeDefinitions adds what is cheaper, or only right, to add after the rows.
func (c *change) completeDefinitions(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		var loaded []string
		for _, r := range s.replicas {
			m := r.move
			if r.role == fill || r.role == stay && m.object().Signature != m.before.Signature {
				for _, id := range append([]definition.ID{m.id()}, m.object().Sequences...) {
					s.build.Mirror[id] = true
				}
			}
			if r.role == fill {
				loaded = append(loaded, m.id().SQL())
			}
		}
		for _, o := range s.objects {
			if have := s.Get(o.ID); have != nil && have.Copied {
				s.build.Mirror[o.ID] = true
			}
		}
		if err := s.build.Complete(ctx); err != nil {
			return err
		}
		if loaded != nil {
			if err := s.Script(ctx, "ANALYZE "+strings.Join(loaded, ", ")); err != nil {
				return err
			}
		}
		return s.createExtras(ctx)
	})
}

// createExtras copies the portable functions. One that the site cannot take simply runs at home.
func (s *site) createExtras(ctx context.Context) error {
	for _, closure := range s.extras {
		if err := s.Script(ctx, "SAVEPOINT extra"); err != nil {
			return err
		}
		build, end := definition.NewBuild(s.Catalog, closure), "RELEASE extra"
		if build.Create(ctx) != nil || build.Complete(ctx) != nil {
			end = "ROLLBACK TO extra; RELEASE extra"
			s.Forget()
		}
		if err := s.Script(ctx, end); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) commitStages(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		s.staged = true
		return s.Script(ctx, "COMMIT")
	})
}

// retreat keeps the copies that a failed change has staged from constraining the tables that serve.
// If it fails too, the next change to reach the target does the same.
func (c *change) retreat(ctx context.Context) {
	for _, s := range c.activeSites() {
		if !s.staged {
			continue
		}
		if err := c.retreatFrom(ctx, s.Name); err != nil {
			c.warning(fmt.Sprintf("%s keeps the copies made for this change", s), "Repeating the calls replaces them.")
		}
	}
}

func (c *change) retreatFrom(ctx context.Context, target string) error {
	s, err := c.dial(ctx, target)
	if err != nil {
		return err
	}
	defer mapping.Disconnect(s.Conn)
	if err := c.begin(ctx, s); err != nil {
		return err
	}
	if err := c.dropDeadKeys(ctx, s, c.placementBefore); err != nil {
		return err
	}
	return s.Script(ctx, "COMMIT")
}
