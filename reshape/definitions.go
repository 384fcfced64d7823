package reshape

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/site"
)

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
// It also makes them logged or unlogged as at home, so that rows never come to be lost in a crash by moving.
func (s *participant) clear(ctx context.Context) error {
	var keys, rest, emptied, dropped, relogged []string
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
		if persistence := want.Persistence(); persistence != "" && persistence != have.Persistence() {
			relogged = append(relogged, "ALTER TABLE "+have.SQL()+" SET "+persistence)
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
	return s.Script(ctx, strings.Join(append(script, relogged...), ";\n"))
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
			s.build.Skip = s.postponer()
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

// postponer returns a function that keeps for the switch the parts of new tables that would act on the changes
// still to come, or lock a table in use. It reports whether it has kept one.
func (s *participant) postponer() func(definition.Part) bool {
	tables := map[string]*definition.Object{} // by the definitions of those parts
	for _, inst := range s.instances {
		if inst.action != fill {
			continue
		}
		table := inst.move.Definition()
		for _, p := range table.PartsOf(definition.ForeignKey, definition.Trigger, definition.RowSecurity) {
			tables[p.Definition] = table
		}
	}
	return func(p definition.Part) bool {
		table := tables[p.Definition]
		if table != nil {
			s.deferred = append(s.deferred, quickAddSQL(table, p))
		}
		return table != nil
	}
}

// quickAddSQL adds a foreign key as NOT VALID wherever PostgreSQL allows that. The sweep validates it once the writers are back.
func quickAddSQL(table *definition.Object, p definition.Part) string {
	unchecked := strings.HasSuffix(p.Definition, " NOT VALID") || strings.HasSuffix(p.Definition, " NOT ENFORCED")
	if p.Kind != definition.ForeignKey || table.Partitioned || unchecked {
		return p.Definition
	}
	return fmt.Sprintf("%s NOT VALID; INSERT INTO shunt.unproven VALUES (%s, %s)",
		p.Definition, quote.Literal(table.SQL()), quote.Literal(p.Name))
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
