package reshape

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/locks"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// planMoves makes a move for each object that the calls cover.
func (c *change) planMoves(ctx context.Context) error {
	names := c.calledNames()
	adopted, err := c.adoptDefinitions(ctx, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := c.planName(ctx, name, adopted); err != nil {
			return err
		}
	}
	var divided []string
	for _, planned := range c.plan.Tables() {
		m := &move{Move: planned}
		c.tables, c.byName[m.Name] = append(c.tables, m), m
		c.readIntent(m)
		if err := m.checkKind(); err != nil {
			return err
		}
		if m.To.Distribution != 0 {
			divided = append(divided, m.ID().SQL())
		}
	}
	if divided == nil {
		return nil
	}
	// The table may have changed, or come to exist, since the call.
	err = c.home.Exec(ctx, "SELECT shunt.bind_division(t::regclass) FROM jsonb_array_elements_text($1) t", query.JSON(divided))
	if err != nil {
		return err
	}
	c.plan.Layout, err = plan.ReadLayout(ctx, c.home.Link)
	return err
}

// checkPlan refuses a layout in which the databases could not do what one does.
func (c *change) checkPlan(ctx context.Context) error {
	if err := c.plan.CheckFamilies(); err != nil {
		return err
	}
	if err := c.plan.CheckForeignKeys(ctx, c.home.Link); err != nil {
		return err
	}
	if err := c.plan.CheckTypes(ctx, c.home.Link); err != nil {
		return err
	}
	return c.plan.CheckCode(ctx, c.home)
}

func (c *change) calledNames() []mapping.Name {
	var names []mapping.Name
	seen := map[mapping.Name]bool{{}: true}
	for _, call := range c.calls {
		if !seen[call.Name] {
			names, seen[call.Name] = append(names, call.Name), true
		}
	}
	return names
}

// find returns the relations and functions in a database that a called name governs.
func (c *change) find(ctx context.Context, in *definition.Catalog, called mapping.Name) ([]definition.ID, error) {
	ids, err := in.Find(ctx, called)
	return slices.DeleteFunc(ids, func(id definition.ID) bool { return !c.plan.Governs(called, id.Qualified()) }), err
}

func (c *change) planName(ctx context.Context, called mapping.Name, adopted map[definition.ID]bool) error {
	ids, err := c.find(ctx, c.home, called)
	if err != nil {
		return err
	}
	if ids == nil && c.plan.Named(called) {
		return sqlerr.New(pgerrcode.UndefinedTable,
			fmt.Sprintf("there is no table, view or function %s, at home or on %s",
				called, strings.Join(c.plan.Wanted(called).Targets, ", ")),
			"Create it first. add_mapping takes names as they are stored, without quotes, and so usually in lower case.")
	}
	if err := c.lockAtHome(ctx, ids); err != nil {
		return err
	}
	if err := c.home.Reload(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids {
		if err := c.plan.Place(c.home.Get(id), adopted[id]); err != nil {
			return err
		}
	}
	// What was placed and has since been dropped at home.
	for _, p := range c.plan.Layout.Placements {
		if p.Kind != mapping.Sequence && c.plan.Governs(called, p.Name) {
			c.plan.Add(plan.Subject{Name: p.Name, Kind: p.Kind})
		}
	}
	return nil
}

// lockAtHome keeps the tables from being dropped or rewritten. Other DDL is noticed once they are held.
func (c *change) lockAtHome(ctx context.Context, ids []definition.ID) error {
	var tables []string
	for _, id := range ids {
		if id.Kind == definition.Relation && c.plan.Wanted(id.Qualified()).Targets != nil {
			tables = append(tables, id.SQL())
		}
	}
	return locks.Tables(ctx, c.home.Link, tables, "ACCESS SHARE")
}

// readIntent notes what the calls mean to do with a table's rows. Only a call that says so moves those that are placed.
func (c *change) readIntent(m *move) {
	from := m.From()
	if m.Objects == nil || from.Targets == nil {
		return
	}
	for _, call := range c.calls {
		if call.Name != m.Name {
			continue
		}
		switch call.Action {
		case "move_table":
			m.relocates, m.Homeward = true, m.To.Targets == nil
		case "move_partition", "split_partition", "rebalance":
			m.relocates = true
		case "distribute_table":
			m.relocates = m.relocates || from.Distribution == 0 && !from.Unmapped
		case "remove_mapping":
			m.Homeward = false
		case "refresh_copy":
			m.refreshed = call.Target
		case "refresh_from":
			m.refreshedFrom = call.Target
		}
	}
	m.relocates = m.relocates && (m.To.Targets != nil || m.Homeward)
}

// checkKind refuses to take whole copies for shares of the rows, or the reverse.
func (m *move) checkKind() error {
	from := m.From()
	if m.relocates || m.To.Targets == nil || from.Targets == nil || (from.Distribution == 0) == (m.To.Distribution == 0) {
		return nil
	}
	return sqlerr.Unsupported(fmt.Sprintf("table %s is %s, and cannot be rearranged to be %s", m.Name, from, m.To),
		"Place it as it was, or gather its rows with shunt.move_table.")
}
