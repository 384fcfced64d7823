package follow

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/reshape/roles"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A participant is a target that the statement reaches, and what must be done there.
type participant struct {
	*site.Site
	active     bool                 // it has something to alter
	changes    []definition.Change  // of the objects that it has
	objects    []*definition.Object // what it must have afterwards, as home defines it
	newTables  []definition.ID
	alteration *definition.Alteration
}

// A relation is a placed table or view that the statement creates or changes.
type relation struct {
	*plan.Move
	sites  []*participant    // a table's, in order
	tokens map[string]string // a new table's, by target

	columnsChanged bool
	keyConverted   bool // its distribution key has a new type, or new values
}

func (f *follower) relation(m *plan.Move) *relation {
	if f.relations[m] == nil {
		f.relations[m] = &relation{Move: m, tokens: map[string]string{}}
	}
	return f.relations[m]
}

func (f *follower) tables() (tables []*relation) {
	for _, m := range f.plan.Tables() {
		tables = append(tables, f.relation(m))
	}
	return tables
}

func (f *follower) orderedSites() (sites []*participant) {
	for _, name := range slices.Sorted(maps.Keys(f.sites)) {
		sites = append(sites, f.sites[name])
	}
	return sites
}

func (f *follower) activeSites() []*participant {
	return slices.DeleteFunc(f.orderedSites(), func(s *participant) bool { return !s.active })
}

// assignSites finds out which of the changed objects each target has, and what it must have now.
func (f *follower) assignSites(ctx context.Context) error {
	for _, target := range slices.Sorted(maps.Keys(f.plan.Layout.Targets)) {
		changes := slices.DeleteFunc(slices.Clone(f.changes), func(c definition.Change) bool {
			return !slices.Contains(f.holders[c.Before], target)
		})
		moves := slices.DeleteFunc(slices.Clone(f.plan.Moves), func(m *plan.Move) bool { return !slices.Contains(m.To.Targets, target) })
		if len(changes)+len(moves) == 0 {
			continue
		}
		s, err := f.enlist(ctx, target)
		if err != nil {
			return err
		}
		if err := f.assign(ctx, s, changes, moves); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) assign(ctx context.Context, s *participant, changes []definition.Change, moves []*plan.Move) (err error) {
	if s.changes, err = s.ownChanges(ctx, changes); err != nil {
		return err
	}
	var roots []definition.ID
	for _, c := range s.changes {
		if c.After != nil {
			roots = append(roots, c.After.ID)
		}
	}
	for _, m := range moves {
		roots = append(roots, definition.IDs(m.Objects)...)
		if m.Kind != mapping.Table {
			continue
		}
		roots = slices.Concat(f.called, roots) // they must exist before the table is altered
		if err := f.assignTable(ctx, f.relation(m), s); err != nil {
			return err
		}
	}
	if s.objects, err = f.home.Closure(ctx, roots); err != nil {
		return err
	}
	if err := s.RequireSchemasOf(s.objects); err != nil {
		return err
	}
	s.active = len(s.changes)+len(roots) > 0
	return f.checkPortable(ctx, s, s.changes)
}

// ownChanges returns the changes of objects that a site has as home had them. It may have others of its own under the same names.
func (s *participant) ownChanges(ctx context.Context, changes []definition.Change) (shared []definition.Change, err error) {
	var identities []string
	if slices.ContainsFunc(changes, func(c definition.Change) bool { return c.Before.Identity != "" }) {
		if identities, err = s.Identities(ctx); err != nil {
			return nil, err
		}
	}
	for _, c := range changes {
		has := slices.Contains(identities, c.Before.Identity)
		switch c.Before.Kind {
		case definition.Relation:
			has, err = true, s.RequireSchema(c.Before.Schema)
		case definition.Schema:
			if s.Accepts(c.Before.Schema) {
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

func (f *follower) assignTable(ctx context.Context, m *relation, s *participant) error {
	m.sites = append(m.sites, s)
	if !m.IsNew() {
		return nil
	}
	if err := s.RequireSchema(m.Schema); err != nil {
		return err
	}
	if err := s.FreeName(ctx, f.plan.Layout, m.ID()); err != nil {
		return err
	}
	if err := s.Load(ctx, []definition.ID{m.ID()}); err != nil {
		return err
	}
	if have := s.Get(m.ID()); have != nil {
		return sqlerr.New(pgerrcode.DuplicateTable, fmt.Sprintf("%s already exists on %s, where it would be placed", have, s),
			"Adopt it with shunt.add_mapping, drop it there, or choose another name.")
	}
	s.newTables, m.tokens[s.Name] = append(s.newTables, m.ID()), rand.Text()
	return nil
}

// alterSites has the sites take turns, so that they are locked in one order and can pass a sequence along.
func (f *follower) alterSites(ctx context.Context) error {
	for _, s := range f.activeSites() {
		if err := roles.Provide(ctx, f.watcher, s.Site, f.plan.Layout.Targets[s.Name], s.objects); err != nil {
			return err
		}
		if slices.ContainsFunc(s.changes, freesNames) {
			if err := s.DropOutdated(ctx, f.plan.Layout, f.home, s.newTables); err != nil {
				return err
			}
		}
		a := definition.NewAlteration(s.Catalog, s.objects, s.changes)
		a.Cascade = f.Cascade
		a.Columns = func(ctx context.Context, o *definition.Object, c definition.Change) error {
			return f.alterColumns(ctx, s, o, c)
		}
		own, err := roles.OnlyOn(ctx, s.Link, f.home.Link) // grants to these are none of home's business
		if err != nil {
			return err
		}
		a.Spare = func(grant definition.Part) bool { return len(grant.Roles) > 0 && slices.Contains(own, grant.Roles[0]) }
		s.alteration = a
		if err := a.Begin(ctx); err != nil {
			return err
		}
	}
	return nil
}

// fillNewTables moves the rows of a table that is attached to a placed one, or made by CREATE TABLE AS in a mapped schema.
func (f *follower) fillNewTables(ctx context.Context) error {
	for _, m := range f.tables() {
		if !m.IsNew() {
			continue
		}
		if err := m.LookAtHome(ctx, f.home.Link); err != nil {
			return err
		}
		if m.RowsAtHome {
			if err := f.withPortableText(ctx, func() error { return f.load(ctx, m) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// load copies a new table's rows from home to its targets.
func (f *follower) load(ctx context.Context, m *relation) error {
	if m.sites == nil || m.Definition().Partitioned {
		return nil
	}
	flow := carry.Flow{Table: m.Name, Columns: m.Definition().Stored, Rotates: m.To.Distribution != 0 && m.To.Key == ""}
	for _, s := range m.sites {
		flow.To = append(flow.To, carry.Destination{Link: s.Link, Number: f.plan.Layout.Targets[s.Name]})
	}
	if m.To.Key != "" {
		d, err := f.plan.Layout.Distribution(m.To.Distribution)
		if err != nil {
			return err
		}
		flow.Place = d.TargetSQL(m.To.Key)
	}
	return flow.Copy(ctx, f.home.Link)
}

// finishSites builds indexes and validates constraints, on all the sites at once.
func (f *follower) finishSites(ctx context.Context) (err error) {
	var tuning string
	if subject := f.subject(); subject != nil {
		if tuning, err = f.Tuning(subject.Name); err != nil {
			return err
		}
	}
	return site.Each(ctx, f.activeSites(), func(ctx context.Context, s *participant) error {
		if tuning != "" && slices.Contains(f.plan.Final(plan.Table(f.subject().Table)).Targets, s.Name) {
			fence := fmt.Sprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER shunt_fence", definition.RelationID(f.subject().Table).SQL())
			if err := s.Write(ctx, tuning, fence); err != nil {
				return err
			}
		}
		return s.alteration.Finish(ctx)
	})
}

// freesNames reports whether a change drops what an emptied table may use, or takes a name that one may have.
func freesNames(c definition.Change) bool {
	if c.After == nil {
		return c.Before.Kind != definition.Relation
	}
	return c.After.ID != c.Before.ID
}
