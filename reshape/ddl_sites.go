package reshape

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A share is what one site must do for a statement.
type share struct {
	changes    []definition.Change
	roots      []definition.ID
	alteration *definition.Alteration
}

// assignShares finds out which of the changed objects each target has, and what it must have now.
func (r *redefinition) assignShares(ctx context.Context) error {
	for _, target := range slices.Sorted(maps.Keys(r.plan.layout.Targets)) {
		changes := slices.DeleteFunc(slices.Clone(r.changes), func(c definition.Change) bool { return !slices.Contains(r.reaches[c.Before], target) })
		moves := slices.DeleteFunc(slices.Clone(r.plan.moves), func(m *move) bool { return !slices.Contains(m.to.targets, target) })
		if len(changes)+len(moves) == 0 {
			continue
		}
		s, err := r.enlist(ctx, target)
		if err != nil {
			return err
		}
		share := &share{}
		if share.changes, err = r.shared(ctx, s, changes); err != nil {
			return err
		}
		for _, c := range share.changes {
			if c.After != nil {
				share.roots = append(share.roots, c.After.ID)
			}
		}
		for _, m := range moves {
			if share.roots = append(share.roots, definition.IDs(m.objects)...); m.kind == mapping.Table {
				share.roots = slices.Concat(r.called, share.roots) // they must exist before the table is altered
				if err := r.addReplica(ctx, m, s); err != nil {
					return err
				}
			}
		}
		if s.objects, err = r.home.Closure(ctx, share.roots); err != nil {
			return err
		}
		if err := r.requireAccepted(s, s.objects); err != nil {
			return err
		}
		if err := r.checkPortable(ctx, s, share.changes); err != nil {
			return err
		}
		s.active, r.shares[s] = len(share.changes)+len(share.roots) > 0, share
	}
	return nil
}

// shared returns the changes of objects that a site has as home had them. It may have others of its own under the same names.
func (r *redefinition) shared(ctx context.Context, s *site, changes []definition.Change) (shared []definition.Change, err error) {
	var identities []string
	if slices.ContainsFunc(changes, func(c definition.Change) bool { return c.Before.Identity != "" }) {
		if identities, err = link.Value[[]string](ctx, s.Link, watch.IdentitiesSQL, query.JSON(s.accepted)); err != nil {
			return nil, err
		}
	}
	for _, c := range changes {
		has := slices.Contains(identities, c.Before.Identity)
		switch c.Before.Kind {
		case definition.Relation:
			has, err = true, r.requireSchema(s, c.Before.Schema)
		case definition.Schema:
			if slices.Contains(s.accepted, c.Before.Schema) {
				err = s.Load(ctx, []definition.ID{c.Before.ID})
				has = s.Get(c.Before.ID) != nil
			}
		default:
		}
		if err != nil {
			return nil, err
		}
		if has {
			shared = append(shared, c)
		}
	}
	return shared, nil
}

func (r *redefinition) addReplica(ctx context.Context, m *move, s *site) error {
	if !m.isNew() {
		m.addReplica(s, stay)
		return nil
	}
	if err := r.requireSchema(s, m.Schema); err != nil {
		return err
	}
	if err := r.vacate(ctx, s, m.id()); err != nil {
		return err
	}
	if err := s.Load(ctx, []definition.ID{m.id()}); err != nil {
		return err
	}
	if have := s.Get(m.id()); have != nil {
		return sqlerr.New(pgerrcode.DuplicateTable, fmt.Sprintf("%s already exists on %s, where it would be placed", have, s),
			"Adopt it with shunt.add_mapping, drop it there, or choose another name.")
	}
	m.addReplica(s, fill)
	m.replicas[len(m.replicas)-1].token = rand.Text()
	return nil
}

// alterSites has the sites take turns, so that they are locked in one order and can pass a sequence along.
func (r *redefinition) alterSites(ctx context.Context) error {
	for _, s := range r.activeSites() {
		if err := r.provideRoles(ctx, s); err != nil {
			return err
		}
		if slices.ContainsFunc(r.shares[s].changes, freesNames) {
			if err := r.dropOutdatedHusks(ctx, s); err != nil {
				return err
			}
		}
		a := definition.NewAlteration(s.Catalog, s.objects, r.shares[s].changes)
		a.Cascade = r.Cascade
		a.Columns = func(ctx context.Context, o *definition.Object, c definition.Change) error {
			return r.alterColumns(ctx, s, o, c)
		}
		var err error
		if a.Spare, err = r.strangers(ctx, s); err != nil {
			return err
		}
		r.shares[s].alteration = a
		if err := a.Begin(ctx); err != nil {
			return err
		}
	}
	return nil
}

// fillNewTables moves the rows of a table that is attached to a placed one, or made by CREATE TABLE AS in a mapped schema.
func (r *redefinition) fillNewTables(ctx context.Context) error {
	for _, m := range r.plan.tables() {
		if !m.isNew() {
			continue
		}
		if err := r.lookAtHome(ctx, m); err != nil {
			return err
		}
		if m.rowsAtHome {
			if err := r.portably(ctx, func() error { return r.load(ctx, m) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// portably runs f while values are written as text that reads back the same.
func (r *redefinition) portably(ctx context.Context, f func() error) error {
	const swap = "SELECT shunt.swap_settings(jsonb_object_agg(name, value)) FROM shunt.portable_settings()"
	before := make([]map[string]string, len(r.loans))
	for i, l := range r.loans {
		var err error
		if before[i], err = link.Value[map[string]string](ctx, l.Link, swap); err != nil {
			return err
		}
	}
	if err := f(); err != nil {
		return err
	}
	for i, settings := range before {
		if _, err := swapSettings(ctx, r.loans[i].Link, settings); err != nil {
			return err
		}
	}
	return nil
}

// finishSites builds indexes and validates constraints, on all the sites at once.
func (r *redefinition) finishSites(ctx context.Context) (err error) {
	var tuning string
	if subject := r.subject(); subject != nil {
		if tuning, err = r.Tuning(subject.Name); err != nil {
			return err
		}
	}
	return r.eachSite(ctx, func(ctx context.Context, s *site) error {
		if tuning != "" && slices.Contains(r.plan.final(subject{r.subject().Table, mapping.Table}).targets, s.Name) {
			fence := fmt.Sprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER shunt_fence", definition.RelationID(r.subject().Table).SQL())
			if err := s.Write(ctx, tuning, fence); err != nil {
				return err
			}
		}
		return r.shares[s].alteration.Finish(ctx)
	})
}

// recordChanges fences what an outdated router could write wrongly, and makes the twins and the layout agree with the targets.
func (r *redefinition) recordChanges(ctx context.Context) error {
	for _, m := range r.plan.tables() {
		if err := r.fenceTable(ctx, m); err != nil {
			return err
		}
	}
	if err := r.guardTwins(ctx); err != nil {
		return err
	}
	for _, m := range r.plan.moves {
		if m.kind == mapping.Table {
			if err := r.home.Exec(ctx, "SELECT shunt.keep_guards(shunt.find_relation($1, $2))", m.Schema, m.Object); err != nil {
				return err
			}
		}
		var err error
		switch {
		case !slices.Equal(m.to.targets, locationOf(&m.before).targets) || m.isNew() && m.to.targets != nil:
			err = r.home.Exec(ctx, "SELECT shunt.follow_holders($1, $2, $3, shunt.holders(nullif($4::jsonb, 'null'), true))",
				string(m.kind), m.Schema, m.Object, query.JSON(m.after().Holders))
		case m.kind != mapping.Function && m.to.targets != nil:
			err = r.home.Exec(ctx, "SELECT shunt.follow_signature($1, $2)", m.Schema, m.Object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fenceTable fences a new table, and one on several targets whose columns have changed, since a router computes its keys and defaults.
func (r *redefinition) fenceTable(ctx context.Context, m *move) error {
	if !m.isNew() && (!m.recolumned || len(m.replicas) == 1) {
		return nil
	}
	if err := r.takeNumber(ctx); err != nil {
		return err
	}
	for _, replica := range m.replicas {
		err := replica.site.Exec(ctx, "SELECT shunt.set_fence($1, $2), CASE WHEN $4 <> '' THEN shunt.hold_new($1, $3, $4) END",
			m.id().SQL(), query.JSON(r.number), r.plan.layout.RouterID, replica.token)
		if err != nil {
			return err
		}
	}
	return nil
}
