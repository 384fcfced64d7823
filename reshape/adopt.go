package reshape

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// An adoption is the search for definitions that only a target has.
type adoption struct {
	*change
	adopted map[definition.ID]bool
	offered map[*participant][]definition.ID // the same objects, by the first target that has each
}

// adoptDefinitions gives home the definitions of what the called names cover and only a target has.
func (c *change) adoptDefinitions(ctx context.Context, names []mapping.Name) (map[definition.ID]bool, error) {
	a := &adoption{change: c, adopted: map[definition.ID]bool{}, offered: map[*participant][]definition.ID{}}
	for _, name := range names {
		if err := a.discover(ctx, name); err != nil {
			return nil, err
		}
	}

	// All tables come before any foreign key, whichever targets they are from.
	var builds []*definition.Build
	var used []definition.ID
	for _, s := range c.orderedSites() {
		if a.offered[s] == nil {
			continue
		}
		objects, err := a.offeredClosure(ctx, s)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			used = append(used, o.Uses()...)
		}
		build := definition.NewBuild(c.home, objects)
		build.Skip = c.refersBeyondHome
		if err := build.Create(ctx); err != nil {
			return nil, err
		}
		c.home.Forget()
		builds = append(builds, build)
	}
	if err := c.home.Load(ctx, used); err != nil {
		return nil, err
	}
	for _, build := range builds {
		if err := build.Complete(ctx); err != nil {
			return nil, err
		}
	}
	c.home.Forget()
	return a.adopted, nil
}

// refersBeyondHome reports whether a part is a foreign key to a table that home does not know.
// The target goes on enforcing it, and the twin does without.
func (c *change) refersBeyondHome(p definition.Part) bool {
	return p.Kind == definition.ForeignKey &&
		slices.ContainsFunc(p.Needs, func(id definition.ID) bool { return id.Kind == definition.Relation && c.home.Get(id) == nil })
}

// discover looks on a called name's targets for objects that home lacks. The first target that has one offers it.
func (a *adoption) discover(ctx context.Context, called mapping.Name) error {
	atHome, err := a.find(ctx, a.home, called)
	if err != nil || atHome != nil && called.Object != mapping.WholeSchema {
		return err
	}
	known := make(map[definition.ID]bool, len(atHome))
	for _, id := range atHome {
		known[id] = true
	}
	for _, target := range a.plan.Wanted(called).Targets {
		s, err := a.siteFor(ctx, target, called.Schema)
		if err != nil {
			return err
		}
		ids, err := a.find(ctx, s.Catalog, called)
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, func(id definition.ID) bool { return known[id] || a.adopted[id] })
		if err := s.Load(ctx, ids); err != nil {
			return err
		}
		for _, id := range ids {
			ok, err := a.adoptable(ctx, s, s.Get(id))
			if err != nil {
				return err
			}
			if ok {
				a.adopted[id], a.offered[s] = true, append(a.offered[s], id)
			}
		}
	}
	return nil
}

func (c *change) adoptable(ctx context.Context, s *participant, o *definition.Object) (bool, error) {
	if o == nil { // dropped a moment ago
		return false, nil
	}
	sub, ok := plan.SubjectOf(o)
	if !ok || sub.Kind == mapping.Sequence && (o.Users != nil || c.plan.Named(sub.Name)) {
		return false, c.plan.Skip(o)
	}
	if o.Copied && c.plan.Placement(sub) == nil {
		return false, nil // left behind by a router, and since dropped at home
	}
	if sub.Kind == mapping.Table {
		found, err := s.Inspect(ctx, o.ID)
		if err != nil || found[0].Disposable(c.plan.Placement(sub)) {
			return false, err
		}
	}
	return true, c.requireOwner(ctx, s, o)
}

// requireOwner keeps a caller from taking over another role's object on a target, by way of the target's login.
func (c *change) requireOwner(ctx context.Context, s *participant, o *definition.Object) error {
	allowed, err := link.Value[bool](ctx, c.home.Link, `
		SELECT to_jsonb(rolsuper OR pg_has_role(to_regrole(quote_ident($1)), 'USAGE')) FROM pg_roles WHERE rolname = current_user`, o.Owner)
	if err != nil || allowed {
		return err
	}
	return sqlerr.New(pgerrcode.InsufficientPrivilege, fmt.Sprintf("must be owner of %s on %s to adopt it", o, s),
		fmt.Sprintf("Make the call as %s, or as a superuser.", quote.Ident(o.Owner)))
}

func (a *adoption) offeredClosure(ctx context.Context, s *participant) ([]*definition.Object, error) {
	defer s.Forget() // stand-ins have replaced what it read
	ids := a.offered[s]
	for _, id := range ids {
		view := s.Get(id)
		if view.Form != definition.View {
			continue
		}
		if err := a.home.Load(ctx, view.Needs); err != nil {
			return nil, err
		}
		if !a.canDefineAtHome(view, ids) {
			standIn(view)
		}
	}
	objects, err := s.Closure(ctx, ids)
	if err != nil {
		return nil, err
	}
	return objects, s.RequireSchemasOf(objects)
}

// canDefineAtHome reports whether home will have all that a target's view reads, and have it in the same places as the view.
func (a *adoption) canDefineAtHome(view *definition.Object, beside []definition.ID) bool {
	at := a.plan.Wanted(view.Qualified())
	return !slices.ContainsFunc(view.Needs, func(id definition.ID) bool {
		wanted := a.plan.Wanted(id.Qualified())
		placed := a.home.Get(id) != nil && a.plan.Placement(plan.Table(id.Qualified())) != nil
		known := placed || a.adopted[id] && slices.Contains(beside, id)
		return id.Kind == definition.Relation && (!known || wanted.Distribution != 0 || !slices.Equal(wanted.Targets, at.Targets))
	})
}

// standIn turns a view's definition into that of a twin: the same columns, and a guard in place of its query.
func standIn(view *definition.Object) {
	view.Create = fmt.Sprintf("%[1]s; %[1]s WHERE shunt.guard(%[2]s)", view.StandIn, quote.Literal(view.SQL()))
	view.Parts, view.Needs = view.PartsOf(definition.Column, definition.Grant), nil
	for _, column := range view.Parts {
		view.Needs = append(view.Needs, column.Needs...)
	}
}
