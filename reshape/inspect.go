package reshape

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/locks"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// inspect decides the action for each instance by the rows that it finds.
func (c *change) inspect(ctx context.Context) error {
	// In the order of the sites, so that the locks are taken in one order.
	for _, s := range c.activeSites() {
		if err := c.inspectSite(ctx, s); err != nil {
			return err
		}
	}
	for _, m := range c.tables {
		if m.To.Targets == nil && !m.Homeward {
			continue
		}
		if err := m.LookAtHome(ctx, c.home.Link); err != nil {
			return err
		}
		if err := m.decide(c.mode == online); err != nil {
			return err
		}
		if err := c.refuseTwoSetsOfRows(ctx, m); err != nil {
			return err
		}
		for _, inst := range m.instances {
			if err := c.checkAgreement(ctx, inst); err != nil {
				return err
			}
		}
	}
	return nil
}

// inspectSite first locks the writers out of the tables that no router uses. The hold does that for the others.
func (c *change) inspectSite(ctx context.Context, s *participant) error {
	if s.instances == nil {
		return nil
	}
	var ids []definition.ID
	var unused []string
	for _, inst := range s.instances {
		ids = append(ids, inst.move.ID())
		if !inst.inLayout() {
			unused = append(unused, inst.move.ID().SQL())
		}
	}
	if unused != nil {
		if err := s.DropOutdated(ctx, c.plan.Layout, c.home, ids); err != nil {
			return err
		}
	}
	if err := locks.Tables(ctx, s.Link, unused, "SHARE ROW EXCLUSIVE"); err != nil {
		return err
	}
	found, err := s.Inspect(ctx, ids...)
	if err != nil {
		return err
	}
	for i, inst := range s.instances {
		inst.found = found[i]
	}
	s.Forget()
	return s.Load(ctx, definition.IDs(s.objects))
}

// decide gives each instance its action and token, and finds the rows for those to fill.
// If the change is online, a table that is empty now may not stay so.
func (m *move) decide(online bool) error {
	for _, inst := range m.instances {
		if err := inst.decide(); err != nil {
			return err
		}
	}
	if m.Before.Distribution == 0 && (m.To.Distribution == 0 || m.relocates) && !m.RowsAtHome {
		// The layout's own rows come before any that a target brings.
		for _, inst := range m.instances {
			if inst.authoritative && (m.source == nil || !m.source.authoritative) || inst.action == adopt && m.source == nil {
				m.source = inst
			}
		}
	}
	for _, inst := range m.instances {
		// An empty table that is the user's own is left as it is, unless there are rows for it.
		hasRows := online || m.relocates || m.RowsAtHome || m.source != nil && m.source.found.HasRows()
		if inst.action == fill && inst.found != nil && !inst.found.Disposable(&m.Before) && !hasRows {
			inst.action = adopt
		}
	}
	return cmp.Or(m.requireKnownTwin(), m.requireRows())
}

// requireKnownTwin refuses a twin that was renamed at home alone. Created anew under that name, it would read as empty.
func (m *move) requireKnownTwin() error {
	found := func(inst *instance) bool { return inst.found != nil && !inst.found.Disposable(&m.Before) }
	if m.LeavesHome() || m.From().Targets != nil || slices.ContainsFunc(m.instances, found) {
		return nil
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("the rows of table %s are on a target under another name, and it would be empty if it were %s", m.Name, m.To),
		"It was renamed directly at home. Rename it back there, and then rename it through the router.")
}

func (inst *instance) decide() error {
	before := &inst.move.Before
	serving := slices.IndexFunc(before.Holders, func(h mapping.Holder) bool {
		return h.Target == inst.site.Name && h.State == mapping.Current
	})
	state := inst.found.State(before)
	inst.authoritative = inst.found != nil && (serving >= 0 || state == mapping.Kept)
	inst.token = rand.Text()
	switch {
	case inst.action == leave:
	case serving >= 0 && inst.found == nil:
		return sqlerr.New(pgerrcode.UndefinedTable,
			fmt.Sprintf("table %s is placed on %s, but is no longer there",
				inst.move.Name, inst.site), "Restore it there, or take that target out of its mapping with shunt.remove_mapping.")
	case serving >= 0:
		inst.action, inst.token = stay, before.Holders[serving].Token
	case state == mapping.Kept:
		inst.action, inst.token = adopt, inst.found.Token // it must be recognised even if this change fails
	case inst.found.Disposable(before) || !inst.found.HasRows():
		inst.action = fill
	case state == "" && inst.found.StagedRows:
		return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
			fmt.Sprintf("table %s on %s has rows from a call that failed, mixed with rows written since", inst.move.Name, inst.site),
			"Save the rows that you need, empty the table there, and retry.")
	default:
		inst.action = adopt
	}
	return nil
}

// requireRows keeps a table that has rows on targets from being placed without them.
func (m *move) requireRows() error {
	var missing []string
	for _, h := range m.Before.Holders {
		accounted := slices.ContainsFunc(m.instances, func(inst *instance) bool { return inst.accountsFor(h) })
		if (h.State == mapping.Current || h.State == mapping.Kept) && !accounted {
			missing = append(missing, h.Target)
		}
	}
	if missing == nil {
		return nil
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("table %s has rows on %s, which it would be without if it were %s", m.Name, strings.Join(missing, ", "), m.To),
		"Make those targets reachable and place it as it was. To give its rows up, remove its mapping and drop it at home.")
}

// accountsFor reports whether the instance has the rows that a holder had, or rows that the user offers in their place.
func (inst *instance) accountsFor(h mapping.Holder) bool {
	from, bringsRows := inst.move.From(), inst.action == adopt && inst.found.HasRows()
	switch {
	case from.Distribution == 0: // any copy will do
		return inst.authoritative || from.Unmapped && bringsRows
	case inst.move.relocates:
		return inst.site.Name == h.Target && inst.authoritative
	}
	return inst.action != leave && (inst.token == h.Token || inst.site.Name == h.Target && bringsRows)
}

// refuseTwoSetsOfRows refuses a table that has rows at home and also on a target, or rows of its own on a target that rows move to.
func (c *change) refuseTwoSetsOfRows(ctx context.Context, m *move) error {
	placed := slices.IndexFunc(m.instances, func(inst *instance) bool { return inst.authoritative })
	own := slices.IndexFunc(m.instances, func(inst *instance) bool { return inst.action == adopt && !inst.authoritative })
	var sets []*link.Link
	switch {
	case m.RowsAtHome && max(placed, own) >= 0:
		sets = []*link.Link{c.home.Link, m.instances[max(placed, own)].site.Link}
	case m.relocates && placed >= 0 && own >= 0:
		sets = []*link.Link{m.instances[placed].site.Link, m.instances[own].site.Link}
	default:
		return nil
	}
	var counts []string
	for _, l := range sets {
		count, err := link.Value[int64](ctx, l, "SELECT count(*) FROM ONLY "+m.ID().SQL())
		if err != nil {
			return err
		}
		counts = append(counts, rowCount(count)+" "+l.Where())
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, fmt.Sprintf("table %s has %s and %s", m.Name, counts[0], counts[1]),
		"Empty the one whose rows you do not need, and repeat the call.")
}

func rowCount(n int64) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(int(n), "row", ""))
}
