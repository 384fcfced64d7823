package reshape

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/reshape/roles"
	"github.com/pgshunt/pgshunt/reshape/sequence"
	"github.com/pgshunt/pgshunt/reshape/sweep"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// copyRoles gives the sites their roles in turn, since two targets may share a server.
func (c *change) copyRoles(ctx context.Context) error {
	for _, s := range c.activeSites() {
		objects := slices.Concat(slices.Concat(s.portable...), s.objects)
		if err := roles.Copy(ctx, c.watcher, c.home.Link, s.Site, objects, c.warn); err != nil {
			return err
		}
	}
	return nil
}

// beginStages opens the transactions in which the rows arrive. A row's hash rests on the time zone.
func (c *change) beginStages(ctx context.Context) error {
	const utc = "SET LOCAL TimeZone = 'UTC'"
	err := site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error {
		if err := sweep.DropDeadKeys(ctx, s.Site, c.plan.Layout); err != nil {
			return err
		}
		if err := s.Begin(ctx, c.number); err != nil {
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
	return site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error {
		if err := s.clear(ctx); err != nil {
			return err
		}
		s.build = definition.NewBuild(s.Catalog, s.objects)
		err := s.build.Create(ctx)
		for _, inst := range s.instances {
			inst.fresh = inst.fresh || s.build.Created(inst.move.ID())
		}
		return err
	})
}

// clear takes from the existing tables that are to be filled whatever would act on a load. Complete puts it back.
func (s *participant) clear(ctx context.Context) error {
	var keys, rest, emptied, dropped []string
	for _, inst := range s.instances {
		if inst.action != fill || inst.found == nil {
			continue
		}
		want, have := inst.move.Definition(), s.Get(inst.move.ID())
		disposable := inst.found.Disposable(&inst.move.Before)
		if disposable && have.Shape != want.Shape {
			dropped = append(dropped, have.SQL())
			continue
		}
		if disposable && inst.found.HasRows() {
			emptied, inst.fresh = append(emptied, have.SQL()), true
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

// completeDefinitions adds what is cheaper, or only right, to add after the rows.
func (c *change) completeDefinitions(ctx context.Context) error {
	c.progress.Enter(progress.Indexing)
	for _, m := range c.tables {
		if m.Homeward {
			if err := c.home.Script(ctx, "ANALYZE "+m.ID().SQL()); err != nil {
				return err
			}
		}
	}
	return site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error {
		var loaded []string
		for _, inst := range s.instances {
			m := inst.move
			if inst.action == fill || inst.action == stay && m.Definition().Signature != m.Before.Signature {
				for _, id := range append([]definition.ID{m.ID()}, m.Definition().Sequences...) {
					s.build.Mirror[id] = true
				}
			}
			if inst.action == fill {
				loaded = append(loaded, m.ID().SQL())
			}
		}
		for _, o := range s.objects {
			if have := s.Get(o.ID); have != nil && have.Copied {
				s.build.Mirror[o.ID] = true
			}
		}
		if c.mode == online {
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
		return s.createPortable(ctx)
	})
}

// postpone keeps for the switch a part of a new table that would act on the changes still to come, or lock a table in use.
// A foreign key is then added as NOT VALID, and validated once the writers are back, wherever PostgreSQL allows that.
func (s *participant) postpone(p definition.Part) bool {
	i := slices.IndexFunc(s.instances, func(inst *instance) bool {
		return inst.action == fill &&
			slices.ContainsFunc(inst.move.Definition().PartsOf(definition.ForeignKey, definition.Trigger, definition.RowSecurity), p.Equal)
	})
	if i < 0 {
		return false
	}
	statement, table := p.Definition, s.instances[i].move.Definition()
	unchecked := strings.HasSuffix(statement, " NOT VALID") || strings.HasSuffix(statement, " NOT ENFORCED")
	if p.Kind == definition.ForeignKey && !table.Partitioned && !unchecked {
		statement += fmt.Sprintf(" NOT VALID; INSERT INTO shunt.unproven VALUES (%s, %s)", quote.Literal(table.SQL()), quote.Literal(p.Name))
	}
	s.deferred = append(s.deferred, statement)
	return true
}

func (c *change) addDeferred(ctx context.Context) error {
	return site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error { return s.Write(ctx, s.deferred...) })
}

// createPortable copies the portable functions. One that the site cannot take simply runs at home.
func (s *participant) createPortable(ctx context.Context) error {
	for _, closure := range s.portable {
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

// recordUndo tells the journal what the stages would leave to undo if they committed and home did not.
func (c *change) recordUndo(ctx context.Context) error {
	strays := []mapping.Stray{}
	for _, s := range c.activeSites() {
		for _, inst := range s.instances {
			if !inst.gains && inst.action != fill {
				continue
			}
			stray := mapping.Stray{Name: inst.move.Name, Target: s.Name}
			if from := inst.move.From(); inst.gains && (from.Key == "" || from.Unmapped) {
				var err error
				if stray.LoadedBy, err = link.Value[string](ctx, s.Link, "SELECT to_jsonb(pg_current_xact_id()::xid::text)"); err != nil {
					return err
				}
			}
			strays = append(strays, stray)
		}
	}
	var copies []sequence.Saved
	for _, h := range c.handovers {
		copies = append(copies, h.before...)
	}
	return c.journal.RecordUndo(ctx, strays, copies)
}

func (c *change) commitStages(ctx context.Context) error {
	return site.Each(ctx, c.activeSites(), func(ctx context.Context, s *participant) error { return s.Script(ctx, "COMMIT") })
}

// recordDatabases records the targets that the change is about to write to, and shows it in shunt.moves if it carries rows.
func (c *change) recordDatabases(ctx context.Context) error {
	databases := c.reached()
	for _, name := range databases {
		if err := c.unswept[name]; err != nil {
			report := *sqlerr.From(err)
			report.Message = fmt.Sprintf("an earlier change has yet to be tidied on %s: %s", name, report.Message)
			return &report
		}
	}
	for _, m := range c.tables {
		for source, targets := range m.routes {
			c.progress.AddRoute(m.Name.String(), source, targets)
		}
	}
	c.progress.Start(c.mode == online, c.mode != shortHold)
	return c.journal.RecordDatabases(ctx, databases)
}

// reached names the databases that the change writes to.
func (c *change) reached() []string {
	databases := []string{link.Home}
	for _, s := range c.activeSites() {
		databases = append(databases, s.Name)
	}
	return databases
}
