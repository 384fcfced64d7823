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
	for _, m := range c.plan.moves {
		c.readIntent(m)
		if err := m.checkKind(); err != nil {
			return err
		}
		if m.to.distribution != 0 {
			divided = append(divided, m.id().SQL())
		}
	}
	if divided == nil {
		return nil
	}
	// The table may have changed, or come to exist, since the call.
	if err := c.home.Exec(ctx, "SELECT shunt.bind_division(t::regclass) FROM jsonb_array_elements_text($1) t", query.JSON(divided)); err != nil {
		return err
	}
	c.plan.layout, err = c.readLayout(ctx)
	return err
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

// governs reports whether a call that gave the name called decides the place of the object with this name.
func (p *plan) governs(called, name mapping.Name) bool {
	return called == name || called.Object == mapping.WholeSchema && called.Schema == name.Schema && !p.named(name)
}

// find returns the relations and functions in a database that a called name governs.
func (c *change) find(ctx context.Context, in *definition.Catalog, called mapping.Name) ([]definition.ID, error) {
	ids, err := in.Find(ctx, called)
	return slices.DeleteFunc(ids, func(id definition.ID) bool { return !c.plan.governs(called, id.Qualified()) }), err
}

func (c *change) planName(ctx context.Context, called mapping.Name, adopted map[definition.ID]bool) error {
	ids, err := c.find(ctx, c.home, called)
	if err != nil {
		return err
	}
	if ids == nil && c.plan.named(called) {
		return sqlerr.New(pgerrcode.UndefinedTable,
			fmt.Sprintf("there is no table, view or function %s, at home or on %s", called, strings.Join(c.plan.wanted(called).targets, ", ")),
			"Create it first. add_mapping takes names as they are stored, without quotes, and so usually in lower case.")
	}
	if err := c.lockAtHome(ctx, ids); err != nil {
		return err
	}
	if err := c.home.Reload(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids {
		if err := c.planObject(c.home.Get(id), adopted[id]); err != nil {
			return err
		}
	}
	// What was placed and has since been dropped at home.
	for _, p := range c.plan.layout.Placements {
		if p.Kind != mapping.Sequence && c.plan.governs(called, p.Name) {
			c.plan.move(subject{p.Name, p.Kind})
		}
	}
	return nil
}

func (c *change) planObject(o *definition.Object, adopted bool) error {
	if o == nil { // dropped a moment ago
		return nil
	}
	name, wanted := o.Qualified(), c.plan.wanted(o.Qualified())
	s, ok := subjectOf(o)
	// A sequence follows its tables. One without any goes with its schema only if it came from a target.
	withSchema := o.Users == nil && !c.plan.named(name) && (adopted || c.plan.placed[s] != nil)
	switch {
	case !ok || s.kind == mapping.Sequence && !withSchema:
		return c.passOver(o, wanted)
	case wanted.distribution != 0 && s.kind == mapping.Function:
		return nil // it only shares the table's name
	case wanted.distribution != 0 && s.kind != mapping.Table:
		return sqlerr.New(pgerrcode.WrongObjectType, fmt.Sprintf("%s cannot be distributed", o), "Distribute the tables that it reads.")
	case wanted.targets == nil && c.plan.placed[s] == nil:
		return nil
	}
	m := c.plan.move(s)
	m.to, m.optional, m.adopted = wanted, s.kind != mapping.Table && !c.plan.named(name), m.adopted || adopted
	if !slices.ContainsFunc(m.objects, func(have *definition.Object) bool { return have.ID == o.ID }) {
		m.objects = append(m.objects, o)
	}
	return nil
}

// passOver deals with an object that cannot be placed.
func (c *change) passOver(o *definition.Object, wanted location) error {
	switch named := c.plan.named(o.Qualified()); {
	case named && o.Form == definition.Sequence:
		return sqlerr.Unsupported(fmt.Sprintf("%s cannot be placed by itself", o), "Place the tables that use it, and it follows them.")
	case named:
		return sqlerr.Unsupported(fmt.Sprintf("%s cannot be placed on a target", o), "Leave it at home, or copy its rows into an ordinary table.")
	case wanted.targets != nil && o.Form != definition.Sequence:
		c.warning(fmt.Sprintf("%s cannot be placed on a target, and is left where it is", o), "")
	}
	return nil
}

// lockAtHome keeps the tables from being dropped or rewritten. Other DDL is noticed once they are held.
func (c *change) lockAtHome(ctx context.Context, ids []definition.ID) error {
	var tables []string
	for _, id := range ids {
		if id.Kind == definition.Relation && c.plan.wanted(id.Qualified()).targets != nil {
			tables = append(tables, id.SQL())
		}
	}
	return lockTables(ctx, c.home.Link, tables, "ACCESS SHARE")
}

// readIntent notes what the calls mean to do with a table's rows. Only a call that says so moves those that are placed.
func (c *change) readIntent(m *move) {
	from := locationOf(&m.before)
	if m.kind != mapping.Table || m.objects == nil || from.targets == nil {
		return
	}
	for _, call := range c.calls {
		if call.Name != m.Name {
			continue
		}
		switch call.Action {
		case "move_table":
			m.relocates, m.homeward = true, m.to.targets == nil
		case "move_partition", "split_partition", "rebalance":
			m.relocates = true
		case "distribute_table":
			m.relocates = m.relocates || from.distribution == 0 && !from.unmapped
		case "remove_mapping":
			m.homeward = false
		case "refresh_copy":
			m.refreshed = call.Target
		case "refresh_from":
			m.refreshedFrom = call.Target
		}
	}
	m.relocates = m.relocates && (m.to.targets != nil || m.homeward)
}

// checkKind refuses to take whole copies for shares of the rows, or the reverse.
func (m *move) checkKind() error {
	from := locationOf(&m.before)
	if m.relocates || m.to.targets == nil || from.targets == nil || (from.distribution == 0) == (m.to.distribution == 0) {
		return nil
	}
	return sqlerr.Unsupported(fmt.Sprintf("table %s is %s, and cannot be rearranged to be %s", m.Name, from, m.to),
		"Place it as it was, or gather its rows with shunt.move_table.")
}
