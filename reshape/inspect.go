package reshape

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A role is what a change does with a table on one target.
type role uint8

const (
	undecided role = iota
	stay           // it serves, and goes on serving
	adopt          // it starts to serve with the rows that it has
	fill           // it starts to serve once it has been created or emptied, and loaded
	leave          // it stops serving, or does not start again
)

// A replica is a table on one target: a copy, or a share of the rows.
type replica struct {
	move  *move
	site  *site
	role  role
	token string
	found *contents // nil if the target lacks the table
	// authoritative is set if it has the rows that the layout last knew, as a current or a kept holder.
	authoritative bool
	fresh         bool // this transaction has created or truncated it
	// gains is set if it gets rows besides those that it has, and sheds if it goes on serving with fewer.
	gains, sheds bool
}

// holds reports whether the layout in force has rows of the table on the replica's target.
func (r *replica) holds() bool {
	return slices.Contains(locationOf(&r.move.before).targets, r.site.Name)
}

func (m *move) addReplica(s *site, role role) {
	r := &replica{move: m, site: s, role: role}
	m.replicas, s.replicas = append(m.replicas, r), append(s.replicas, r)
}

// contents is what shunt.inspect says of a table on a target.
type contents struct {
	Token      string
	Staged     bool // a change loaded it, and is not known here to have committed
	StagedRows bool // it has rows from that load
	OtherRows  bool
}

func (f *contents) hasRows() bool { return f != nil && (f.StagedRows || f.OtherRows) }

// state returns what home has recorded of the table, or "" if no change that brought it in has committed.
func (f *contents) state(p *mapping.Placement) mapping.State {
	if f != nil && p != nil {
		for _, h := range p.Holders {
			if h.Token == f.Token {
				return h.State
			}
		}
	}
	return ""
}

// disposable reports whether a table's rows are nobody's: stale, or loaded by a change that failed.
func (f *contents) disposable(p *mapping.Placement) bool {
	state := f.state(p)
	return state == mapping.Stale || state == mapping.Moved || f != nil && state == "" && f.Staged && !f.OtherRows
}

func (c *change) contents(ctx context.Context, s *site, ids []definition.ID) ([]*contents, error) {
	return link.Value[[]*contents](ctx, s.Link, `
		SELECT jsonb_agg(shunt.inspect(shunt.find_relation(id ->> 'schema', id ->> 'name'), $2) ORDER BY n)
		FROM jsonb_array_elements($1) WITH ORDINALITY e (id, n)`, query.JSON(ids), c.plan.layout.RouterID)
}

// inspect decides each replica's role by the rows that it finds.
func (c *change) inspect(ctx context.Context) error {
	// In the order of the sites, so that the locks are taken in one order.
	for _, s := range c.activeSites() {
		if err := c.inspectSite(ctx, s); err != nil {
			return err
		}
	}
	for _, m := range c.plan.tables() {
		if m.to.targets == nil && !m.homeward {
			continue
		}
		if err := c.lookAtHome(ctx, m); err != nil {
			return err
		}
		if err := m.decide(c.way == online); err != nil {
			return err
		}
		if err := c.refuseTwoSetsOfRows(ctx, m); err != nil {
			return err
		}
		for _, r := range m.replicas {
			if err := c.checkAgreement(ctx, r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *change) lookAtHome(ctx context.Context, m *move) (err error) {
	m.rowsAtHome, err = link.Value[bool](ctx, c.home.Link, "SELECT to_jsonb(EXISTS (SELECT FROM ONLY "+m.id().SQL()+"))")
	return err
}

// inspectSite first locks the writers out of the tables that no router uses. The hold does that for the others.
func (c *change) inspectSite(ctx context.Context, s *site) error {
	if s.replicas == nil {
		return nil
	}
	var ids []definition.ID
	var unused []string
	for _, r := range s.replicas {
		if ids = append(ids, r.move.id()); !r.holds() {
			unused = append(unused, r.move.id().SQL())
		}
	}
	if unused != nil {
		if err := c.dropOutdatedHusks(ctx, s); err != nil {
			return err
		}
	}
	if err := lockTables(ctx, s.Link, unused, "SHARE ROW EXCLUSIVE"); err != nil {
		return err
	}
	found, err := c.contents(ctx, s, ids)
	if err != nil {
		return err
	}
	for i, r := range s.replicas {
		r.found = found[i]
	}
	s.Forget()
	return s.Load(ctx, definition.IDs(s.objects))
}

// decide gives each replica its role and token, and finds the rows for those to fill.
// If the change is online, a table that is empty now may not stay so.
func (m *move) decide(online bool) error {
	for _, r := range m.replicas {
		if err := r.decide(); err != nil {
			return err
		}
	}
	if m.before.Distribution == 0 && (m.to.distribution == 0 || m.relocates) && !m.rowsAtHome {
		// The layout's own rows come before any that a target brings.
		for _, r := range m.replicas {
			if r.authoritative && (m.source == nil || !m.source.authoritative) || r.role == adopt && m.source == nil {
				m.source = r
			}
		}
	}
	for _, r := range m.replicas {
		// An empty table that is the user's own is left as it is, unless there are rows for it.
		hasRows := online || m.relocates || m.rowsAtHome || m.source != nil && m.source.found.hasRows()
		if r.role == fill && r.found != nil && !r.found.disposable(&m.before) && !hasRows {
			r.role = adopt
		}
	}
	return m.requireRows()
}

func (r *replica) decide() error {
	before := &r.move.before
	serving := slices.IndexFunc(before.Holders, func(h mapping.Holder) bool { return h.Target == r.site.Name && h.State == mapping.Current })
	state := r.found.state(before)
	r.authoritative = r.found != nil && (serving >= 0 || state == mapping.Kept)
	r.token = rand.Text()
	switch {
	case r.role == leave:
	case serving >= 0 && r.found == nil:
		return sqlerr.New(pgerrcode.UndefinedTable, fmt.Sprintf("table %s is placed on %s, but is no longer there", r.move.Name, r.site),
			"Restore it there, or take that target out of its mapping with shunt.remove_mapping.")
	case serving >= 0:
		r.role, r.token = stay, before.Holders[serving].Token
	case state == mapping.Kept:
		r.role, r.token = adopt, r.found.Token // it must be recognised even if this change fails
	case r.found.disposable(before) || !r.found.hasRows():
		r.role = fill
	case state == "" && r.found.StagedRows:
		return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
			fmt.Sprintf("table %s on %s has rows from a call that failed, mixed with rows written since", r.move.Name, r.site),
			"Save the rows that you need, empty the table there, and retry.")
	default:
		r.role = adopt
	}
	return nil
}

// requireRows keeps a table that has rows on targets from being placed without them.
func (m *move) requireRows() error {
	from := locationOf(&m.before)
	var missing []string
	for _, h := range m.before.Holders {
		accounted := slices.ContainsFunc(m.replicas, func(r *replica) bool {
			if m.relocates && from.distribution != 0 {
				return r.site.Name == h.Target && r.authoritative
			}
			if from.distribution == 0 {
				return r.authoritative || from.unmapped && r.role == adopt && r.found.hasRows()
			}
			return r.role != leave && (r.token == h.Token || r.site.Name == h.Target && r.role == adopt && r.found.hasRows())
		})
		if (h.State == mapping.Current || h.State == mapping.Kept) && !accounted {
			missing = append(missing, h.Target)
		}
	}
	if missing == nil {
		return nil
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("table %s has rows on %s, which it would be without if it were %s", m.Name, strings.Join(missing, ", "), m.to),
		"Make those targets reachable and place it as it was. To give its rows up, remove its mapping and drop it at home.")
}

// refuseTwoSetsOfRows refuses a table that has rows at home and also on a target, or rows of its own on a target that rows move to.
func (c *change) refuseTwoSetsOfRows(ctx context.Context, m *move) error {
	placed := slices.IndexFunc(m.replicas, func(r *replica) bool { return r.authoritative })
	own := slices.IndexFunc(m.replicas, func(r *replica) bool { return r.role == adopt && !r.authoritative })
	var sets []*link.Link
	switch {
	case m.rowsAtHome && max(placed, own) >= 0:
		sets = []*link.Link{c.home.Link, m.replicas[max(placed, own)].site.Link}
	case m.relocates && own >= 0:
		sets = []*link.Link{m.replicas[placed].site.Link, m.replicas[own].site.Link}
	default:
		return nil
	}
	var counts []string
	for _, l := range sets {
		count, err := link.Value[int64](ctx, l, "SELECT count(*) FROM ONLY "+m.id().SQL())
		if err != nil {
			return err
		}
		counts = append(counts, rowCount(count)+" "+l.Where())
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, fmt.Sprintf("table %s has %s and %s", m.Name, counts[0], counts[1]),
		"Empty the one whose rows you do not need, and repeat the call.")
}

func rowCount(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}

// checkAgreement requires a table that a target already has to behave as home's does.
// Indexes, grants and replica identity change no answer or follow home, and so may differ.
func (c *change) checkAgreement(ctx context.Context, r *replica) error {
	want, have := r.move.object(), r.site.Get(r.move.id())
	if r.role == leave || r.found == nil || r.found.disposable(&r.move.before) {
		return nil
	}
	if r.role != stay && have.Owner != want.Owner {
		if err := c.requireOwner(ctx, r.site, have); err != nil {
			return err
		}
	}
	if err := c.home.Load(ctx, have.Uses()); err != nil {
		return err
	}
	var faults, grants []string
	for _, p := range want.Lacks(have) {
		switch {
		case p.Kind == definition.Grant && !slices.Contains(p.Roles, have.Owner):
			grants = append(grants, p.Name)
		case p.Binding() && !c.refersBeyondHome(p):
			faults = append(faults, fmt.Sprintf("The target has %s: %s.", p, p.Definition))
		}
	}
	for _, p := range have.Lacks(want) {
		// What is only missing can be added, except to a table that is adopted as it is.
		if p.Binding() && (p.Kind == definition.Column || r.role == adopt && r.found.hasRows() && !r.found.Staged) {
			faults = append(faults, fmt.Sprintf("Home has %s: %s.", p, p.Definition))
		}
	}
	if !slices.Equal(want.Children, have.Children) {
		faults = append(faults, fmt.Sprintf("Its partitions or children are %v at home and %v on the target. Name each in the same transaction.", want.Children, have.Children))
	}
	if faults != nil {
		return definition.ErrDiffers(want, r.site.Link, strings.Join(faults, "\n"))
	}
	if r.role == adopt && grants != nil {
		c.warning(fmt.Sprintf("%s has grants on %s that it lacks at home: %s", want, r.site, strings.Join(grants, ", ")),
			"They apply to statements that run there. Revoke them there, or grant them at home.")
	}
	return nil
}
