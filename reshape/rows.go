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
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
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

// flowsOf returns what fills a table's replicas, now that their roles are known.
func (c *change) flowsOf(ctx context.Context, m *move) (flows []*flow, err error) {
	if m.to.targets == nil && !m.homeward || m.object().Partitioned {
		return nil, nil
	}
	routes := c.actualRoutes(m)
	for _, source := range slices.Sorted(maps.Keys(routes)) {
		f := &flow{Flow: carry.Flow{Table: m.Name, Columns: m.object().Stored}, source: c.link(source)}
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
	adopts := slices.ContainsFunc(m.replicas, func(r *replica) bool { return r.role == adopt })
	switch {
	case m.refreshed != "" || m.before.Distribution != 0 && m.relocates, m.to.distribution != 0 && m.to.key == "" && m.relocates:
		return m.routes
	case m.source != nil && m.homeward:
		return map[string][]string{m.source.site.Name: {link.Home}}
	case m.source != nil:
		return map[string][]string{m.source.site.Name: m.to.targets}
	case m.rowsAtHome || c.way == online && m.leavesHome() && !adopts:
		return map[string][]string{link.Home: m.to.targets}
	}
	return nil
}

// destinations returns those of some databases that take rows of a table.
func (c *change) destinations(m *move, databases []string) (to []carry.Destination) {
	if m.homeward {
		return []carry.Destination{{Link: c.home.Link, Number: mapping.Home}}
	}
	for _, r := range m.replicas {
		if slices.Contains(databases, r.site.Name) && (r.role == fill || r.gains || r.site.Name == m.refreshed) {
			to = append(to, carry.Destination{Link: r.site.Link, Number: c.numberOf(r.site.Name), Fresh: r.fresh, Shared: r.gains})
		}
	}
	return to
}

// divide says which destination gets each row of a distributed table.
func (c *change) divide(ctx context.Context, m *move, f *flow) error {
	switch {
	case m.to.distribution == 0:
	case m.to.key != "":
		d, err := c.plan.layout.Distribution(m.to.distribution)
		if err != nil {
			return err
		}
		f.Place = d.TargetSQL(m.to.key)
		f.Partial = slices.ContainsFunc(m.replicas, func(r *replica) bool {
			return r.sheds && (r.site.Link == f.source || m.before.Distribution == 0)
		})
	case f.feed == nil:
		f.Rotates = true
	default: // a row's later changes must find the target that it went to
		hash, err := link.Value[string](ctx, c.home.Link, "SELECT to_jsonb(shunt.row_hash_sql($1))", m.id().SQL())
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

// load fills a table's replicas from home, in a transaction that has it to itself.
func (c *change) load(ctx context.Context, m *move) error {
	flows, err := c.flowsOf(ctx, m)
	for i := 0; i < len(flows) && err == nil; i++ {
		err = flows[i].Copy(ctx, flows[i].source)
	}
	return err
}

// copyRows fills the replicas that need rows, and checks those that bring their own.
func (c *change) copyRows(ctx context.Context) error {
	var expected int64
	for _, m := range c.plan.tables() {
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
		if f.Copied = &c.ledger.copied; f.feed != nil {
			if err := f.feed.Follow(ctx, &f.Flow, f.feed.keys[f.Table], f.source); err != nil {
				return err
			}
		}
		if c.way != shortHold {
			rows, err := f.Estimate(ctx, f.reader())
			if err != nil {
				return err
			}
			expected += rows
		}
	}
	if err := c.makeRoom(ctx); err != nil {
		return err
	}
	c.ledger.expect(expected)
	return c.copyFlows(ctx, c.flowsBefore(true))
}

// flowsBefore returns the flows that are copied before the switch, or else those copied at it.
func (c *change) flowsBefore(before bool) []*flow {
	return slices.DeleteFunc(slices.Clone(c.flows), func(f *flow) bool { return (f.feed != nil || c.way != online) != before })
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
	report.Hint = fmt.Sprintf("A row that moves must meet constraint %q, even if that is NOT VALID. Correct the rows, or drop it for the move, and repeat the call.", report.ConstraintName)
	return &report
}

// makeRoom lets rows come to the tables that keep their triggers and keys meanwhile, and empties the copies to refresh.
func (c *change) makeRoom(ctx context.Context) error {
	silenced, deletions := map[*link.Link][]string{}, map[*link.Link]string{}
	for _, m := range c.plan.tables() {
		if m.homeward {
			silenced[c.home.Link] = append(silenced[c.home.Link], m.id().SQL())
		}
		for _, r := range m.replicas {
			// One that sheds is not written yet. It is here so that the change fails now if the sweep would.
			if refreshes := r.site.Name == m.refreshed; r.gains || r.sheds || refreshes {
				if silenced[r.site.Link] = append(silenced[r.site.Link], m.id().SQL()); refreshes {
					deletions[r.site.Link] += "DELETE FROM ONLY " + m.id().SQL() + ";"
				}
			}
		}
	}
	for l, tables := range silenced {
		if err := silence(ctx, l, tables); err != nil {
			return err
		}
		if err := l.Script(ctx, deletions[l]); err != nil {
			return err
		}
	}
	return nil
}

func silence(ctx context.Context, l *link.Link, tables []string) error {
	return l.Exec(ctx, "SELECT shunt.silence(ARRAY(SELECT jsonb_array_elements_text($1))::regclass[])", query.JSON(tables))
}

// verifyRows compares the copies with their sources, once the changes made during the copy have reached them too.
func (c *change) verifyRows(ctx context.Context) error {
	c.ledger.enter(verifying)
	if err := c.round(ctx); err != nil {
		return err
	}
	return verify(ctx, c.flowsBefore(true))
}

func verify(ctx context.Context, flows []*flow) error {
	readers := map[*carry.Flow]*link.Link{}
	for _, f := range flows {
		readers[&f.Flow] = f.reader()
	}
	return carry.Verify(ctx, readers)
}

// round applies what has changed on the sources since the last.
func (c *change) round(ctx context.Context) error {
	for _, f := range c.feeds {
		if err := f.CatchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// catchUp goes round until the next would be short, or rounds have stopped getting shorter.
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
	late := c.flowsBefore(false)
	if err := c.copyFlows(ctx, late); err != nil {
		return err
	}
	if err := verify(ctx, late); err != nil {
		return err
	}
	// The shunt schema's own foreign keys must act again.
	return c.home.Script(ctx, "SELECT set_config('session_replication_role', 'origin', true) WHERE current_setting('session_replication_role') = 'replica'")
}
