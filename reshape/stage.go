package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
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
			c.progress.AddRoute(m.String(), source, targets)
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
