package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// beginStages opens the transactions in which the rows arrive. A row's hash rests on the time zone.
func (c *change) beginStages(ctx context.Context) error {
	const utc = "SET LOCAL TimeZone = 'UTC'"
	err := c.eachSite(ctx, func(ctx context.Context, s *site) error {
		left, err := c.findLeftovers(ctx, s, c.plan.layout)
		if err != nil {
			return err
		}
		if err := s.Script(ctx, left.deadKeys()); err != nil {
			return err
		}
		if err := c.begin(ctx, s); err != nil {
			return err
		}
		return s.Script(ctx, utc)
	})
	if err != nil {
		return err
	}
	return c.home.Script(ctx, utc)
}

// createDefinitions leaves each table that is to be filled empty and without triggers.
func (c *change) createDefinitions(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		if err := s.clear(ctx); err != nil {
			return err
		}
		s.build = definition.NewBuild(s.Catalog, s.objects)
		err := s.build.Create(ctx)
		for _, r := range s.replicas {
			r.fresh = r.fresh || s.build.Created(r.move.id())
		}
		return err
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

// fence stops routers that have not seen this change from writing the sites' tables, or reading those whose rows change.
func (c *change) fence(ctx context.Context) error {
	type fenced struct {
		Relation string `json:"relation"`
		Reads    bool   `json:"reads"`
		Leaves   bool   `json:"leaves"`
		Token    string `json:"token"`
		Staged   bool   `json:"staged"`
	}
	return c.eachSite(ctx, func(ctx context.Context, s *site) error {
		tables := []fenced{}
		for _, r := range s.replicas {
			if r.role != leave || r.found != nil {
				// One that has served before may have been dropped or created anew, without the fence that it had.
				reads := r.misleads() || r.role == fill && (r.found != nil || c.snapshot.Shifts[r.move.Name] > 0)
				tables = append(tables, fenced{r.move.id().SQL(), reads, r.role == leave, r.token, r.role == fill})
			}
		}
		return s.Exec(ctx, `
			SELECT shunt.set_fence(relation, $2), CASE WHEN reads THEN shunt.fence_reads(relation, $2) END,
			       CASE WHEN NOT leaves THEN shunt.hold(relation, $3, token, staged) END
			FROM jsonb_to_recordset($1) t (relation regclass, reads boolean, leaves boolean, token text, staged boolean)`,
			query.JSON(tables), query.JSON(c.number), c.plan.layout.RouterID)
	})
}

// misleads reports whether a router that reads the replica by the old layout would get a wrong answer after the change.
func (r *replica) misleads() bool { return r.role == leave || r.gains || r.sheds }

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
			SELECT shunt.set_fence(t::regclass, $2)
			FROM shunt.begin_visit($3, $2), jsonb_array_elements_text($1) t`, query.JSON(batch), query.JSON(c.number), c.plan.layout.RouterID)
		if err != nil {
			return err
		}
	}
	return nil
}

// completeDefinitions adds what is cheaper, or only right, to add after the rows.
func (c *change) completeDefinitions(ctx context.Context) error {
	c.ledger.enter(indexing)
	for _, m := range c.plan.tables() {
		if m.homeward {
			if err := c.home.Script(ctx, "ANALYZE "+m.id().SQL()); err != nil {
				return err
			}
		}
	}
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
		if c.way == online {
			s.build.Skip = s.postpone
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

// postpone keeps for the switch a part of a new table that would act on the changes still to come, or lock a table in use.
// A foreign key is then taken on trust, and checked once the writers are back, wherever PostgreSQL allows that.
func (s *site) postpone(p definition.Part) bool {
	i := slices.IndexFunc(s.replicas, func(r *replica) bool {
		return r.role == fill && slices.ContainsFunc(r.move.object().PartsOf(definition.ForeignKey, definition.Trigger, definition.RowSecurity), p.Equal)
	})
	if i < 0 {
		return false
	}
	statement, table := p.Definition, s.replicas[i].move.object()
	if p.Kind == definition.ForeignKey && !table.Partitioned && !strings.HasSuffix(statement, " NOT VALID") && !strings.HasSuffix(statement, " NOT ENFORCED") {
		statement += fmt.Sprintf(" NOT VALID; INSERT INTO shunt.unproven VALUES (%s, %s)", quote.Literal(table.SQL()), quote.Literal(p.Name))
	}
	s.deferred = append(s.deferred, statement)
	return true
}

func (c *change) addDeferred(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error { return s.Write(ctx, s.deferred...) })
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

// recordRisks tells the ledger what the stages would leave to undo if they committed and home did not.
func (c *change) recordRisks(ctx context.Context) error {
	strays := []mapping.Stray{}
	for _, s := range c.activeSites() {
		for _, r := range s.replicas {
			if !r.gains && r.role != fill {
				continue
			}
			stray := mapping.Stray{Name: r.move.Name, Target: s.Name}
			if from := locationOf(&r.move.before); r.gains && (from.key == "" || from.unmapped) {
				var err error
				if stray.LoadedBy, err = link.Value[string](ctx, s.Link, "SELECT to_jsonb(pg_current_xact_id()::xid::text)"); err != nil {
					return err
				}
			}
			strays = append(strays, stray)
		}
	}
	var copies []sequenceCopy
	for _, h := range c.handovers {
		copies = append(copies, h.before...)
	}
	return c.ledger.recordRisks(ctx, strays, copies)
}

func (c *change) commitStages(ctx context.Context) error {
	return c.eachSite(ctx, func(ctx context.Context, s *site) error { return s.Script(ctx, "COMMIT") })
}
