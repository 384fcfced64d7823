package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A flow is a carry.Flow and its source.
type flow struct {
	carry.Flow
	source *link.Link // has the change's transaction there
	feed   *feed      // nil if the rows are copied while their writers are held
}

// reader returns the connection whose snapshot the destinations agree with.
func (f *flow) reader() *link.Link {
	if f.feed != nil {
		return f.feed.Reader
	}
	return f.source
}

// flowsOf returns what fills a table's instances, now that their actions are known.
func (c *change) flowsOf(ctx context.Context, m *move) (flows []*flow, err error) {
	if m.To.Targets == nil && !m.Homeward || m.Definition().Partitioned {
		return nil, nil
	}
	routes := c.actualRoutes(m)
	for _, source := range slices.Sorted(maps.Keys(routes)) {
		f := &flow{Flow: carry.Flow{Table: m.Name, Columns: m.Definition().Stored}, source: c.link(source)}
		if f.To = c.destinations(m, routes[source]); f.To == nil {
			continue
		}
		if feed := c.feeds[source]; feed != nil && feed.keys[m.Name] != nil {
			f.feed = feed
		}
		if err := c.divide(ctx, m, f); err != nil {
			return nil, err
		}
		flows = append(flows, f)
	}
	// A table's copies are verified together, and so are all followed or all not.
	if slices.ContainsFunc(flows, func(f *flow) bool { return f.feed == nil }) {
		for _, f := range flows {
			f.feed = nil
		}
	}
	return flows, nil
}

// actualRoutes corrects a table's routes by what its targets have turned out to hold.
func (c *change) actualRoutes(m *move) map[string][]string {
	adopts := slices.ContainsFunc(m.instances, func(inst *instance) bool { return inst.action == adopt })
	switch {
	case m.refreshed != "" || m.Before.Distribution != 0 && m.relocates, m.To.Distribution != 0 && m.To.Key == "" && m.relocates:
		return m.routes
	case m.source != nil && m.Homeward:
		return map[string][]string{m.source.site.Name: {link.Home}}
	case m.source != nil:
		return map[string][]string{m.source.site.Name: m.To.Targets}
	case m.RowsAtHome || c.mode == online && m.LeavesHome() && !adopts:
		return map[string][]string{link.Home: m.To.Targets}
	}
	return nil
}

// destinations returns those of some databases that take rows of a table.
func (c *change) destinations(m *move, databases []string) (to []carry.Destination) {
	if m.Homeward {
		return []carry.Destination{{Link: c.home.Link, Number: mapping.Home}}
	}
	for _, inst := range m.instances {
		if slices.Contains(databases, inst.site.Name) && (inst.action == fill || inst.gains || inst.site.Name == m.refreshed) {
			to = append(to,
				carry.Destination{Link: inst.site.Link, Number: c.numberOf(inst.site.Name), Fresh: inst.fresh, Shared: inst.gains})
		}
	}
	return to
}

// divide says which destination gets each row of a distributed table.
func (c *change) divide(ctx context.Context, m *move, f *flow) error {
	switch {
	case m.To.Distribution == 0:
	case m.To.Key != "":
		d, err := c.plan.Layout.Distribution(m.To.Distribution)
		if err != nil {
			return err
		}
		f.Place = d.TargetSQL(m.To.Key)
		f.Partial = slices.ContainsFunc(m.instances, func(inst *instance) bool {
			return inst.loses && (inst.site.Link == f.source || m.Before.Distribution == 0)
		})
	case f.feed == nil:
		f.Rotates = true
	default: // a row's later changes must find the target that it went to
		hash, err := link.Value[string](ctx, c.home.Link, "SELECT to_jsonb(shunt.row_hash_sql($1))", m.ID().SQL())
		if err != nil {
			return err
		}
		numbers := make([]string, len(f.To))
		for i, to := range f.To {
			numbers[i] = fmt.Sprint(to.Number)
		}
		f.Place = fmt.Sprintf("(ARRAY[%s])[abs(%s %% %d) + 1]", strings.Join(numbers, ", "), hash, len(numbers))
	}
	return nil
}

// copyRows fills the instances that need rows, and checks those that bring their own.
func (c *change) copyRows(ctx context.Context) error {
	var expected int64
	for _, m := range c.tables {
		if err := c.checkAdopted(ctx, m); err != nil {
			return err
		}
		flows, err := c.flowsOf(ctx, m)
		if err != nil {
			return err
		}
		c.flows = append(c.flows, flows...)
	}
	for _, f := range c.flows {
		f.Copied = c.progress.Counter()
		if f.feed != nil {
			if err := f.feed.Follow(ctx, &f.Flow, f.feed.keys[f.Table], f.source); err != nil {
				return err
			}
		}
		if c.mode != shortHold {
			rows, err := f.Estimate(ctx, f.reader())
			if err != nil {
				return err
			}
			expected += rows
		}
	}
	if err := c.prepareDestinations(ctx); err != nil {
		return err
	}
	c.progress.StartCopy(expected)
	return c.copyFlows(ctx, c.earlyFlows())
}

// isLate reports whether a flow is copied only at the switch, because the change is online and cannot follow its table.
func (c *change) isLate(f *flow) bool { return c.mode == online && f.feed == nil }

func (c *change) earlyFlows() []*flow { return slices.DeleteFunc(slices.Clone(c.flows), c.isLate) }

func (c *change) lateFlows() []*flow {
	return slices.DeleteFunc(slices.Clone(c.flows), func(f *flow) bool { return !c.isLate(f) })
}

func (c *change) copyFlows(ctx context.Context, flows []*flow) error {
	for _, f := range flows {
		if err := f.Copy(ctx, f.reader()); err != nil {
			return explainCopy(err)
		}
	}
	return nil
}

// explainCopy gives the way out for a row that its source has, and its destination refuses.
func explainCopy(err error) error {
	report := *sqlerr.From(err)
	if report.Code != pgerrcode.CheckViolation || report.ConstraintName == "" {
		return err
	}
	report.Hint = fmt.Sprintf("A row that moves must meet constraint %q, even if that is NOT VALID. "+
		"Correct the rows, or drop it for the move, and repeat the call.", report.ConstraintName)
	return &report
}

// prepareDestinations lets rows come to the tables that keep their triggers and keys meanwhile, and empties the copies to refresh.
func (c *change) prepareDestinations(ctx context.Context) error {
	silenced, deletions := map[*link.Link][]string{}, map[*link.Link]string{}
	for _, m := range c.tables {
		if m.Homeward {
			silenced[c.home.Link] = append(silenced[c.home.Link], m.ID().SQL())
		}
		for _, inst := range m.instances {
			l, refreshed := inst.site.Link, inst.site.Name == m.refreshed
			// One that loses rows is not written yet. It is here so that the change fails now if the sweep would.
			if inst.gains || inst.loses || refreshed {
				silenced[l] = append(silenced[l], m.ID().SQL())
			}
			if refreshed {
				deletions[l] += "DELETE FROM ONLY " + m.ID().SQL() + ";"
			}
		}
	}
	for l, tables := range silenced {
		if err := carry.SuppressTriggers(ctx, l, tables); err != nil {
			return err
		}
		if err := l.Script(ctx, deletions[l]); err != nil {
			return err
		}
	}
	return nil
}

// verifyRows compares the copies with their sources, once the changes made during the copy have reached them too.
func (c *change) verifyRows(ctx context.Context) error {
	c.progress.Enter(progress.Verifying)
	if err := c.round(ctx); err != nil {
		return err
	}
	return verify(ctx, c.earlyFlows())
}

func verify(ctx context.Context, flows []*flow) error {
	readers := map[*carry.Flow]*link.Link{}
	for _, f := range flows {
		readers[&f.Flow] = f.reader()
	}
	return carry.Verify(ctx, readers)
}

// round applies what has changed on the sources since the last round.
func (c *change) round(ctx context.Context) error {
	for _, f := range c.feeds {
		if err := f.CatchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// catchUp applies rounds of changes until the next would be short, or they have stopped getting shorter.
func (c *change) catchUp(ctx context.Context) error {
	const short = 30 * time.Millisecond
	for last := time.Duration(0); len(c.feeds) > 0; {
		start := time.Now()
		if err := c.round(ctx); err != nil {
			return err
		}
		took := time.Since(start)
		if took < short || last != 0 && took > last*3/4 {
			break
		}
		last = took
	}
	for _, f := range c.feeds {
		if err := f.Rest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// finishRows brings the destinations up to date, now that the sources cannot change.
func (c *change) finishRows(ctx context.Context) error {
	for source, f := range c.feeds {
		if err := f.Finish(ctx, c.link(source)); err != nil {
			return err
		}
	}
	late := c.lateFlows()
	if err := c.copyFlows(ctx, late); err != nil {
		return err
	}
	if err := verify(ctx, late); err != nil {
		return err
	}
	// The shunt schema's own foreign keys must act again.
	return c.home.Script(ctx,
		"SELECT set_config('session_replication_role', 'origin', true) WHERE current_setting('session_replication_role') = 'replica'")
}
