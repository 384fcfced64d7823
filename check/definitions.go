package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// checkDefinitions compares each target's placed objects, and the types and functions that they need, with home's.
func (c *checker) checkDefinitions(ctx context.Context) error {
	roots := map[string][]definition.ID{}
	for _, p := range c.Layout.Placements {
		if p.Kind == mapping.Sequence || p.Targets(mapping.Current) == nil {
			continue
		}
		ids, err := c.home.Find(ctx, p.Name)
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, func(id definition.ID) bool {
			return (id.Kind == definition.Function) != (p.Kind == mapping.Function)
		})
		if err := c.home.Load(ctx, ids); err != nil {
			return err
		}
		if len(ids) == 0 || p.Signature != "" && c.home.Get(ids[0]).Signature != p.Signature {
			c.find(Drift, link.Home, p.String(), fmt.Sprintf("%s %s was altered or dropped at home alone", p.Kind, p.Name),
				"Undo that, or make the same change on its targets. Then "+repair(p))
		}
		for _, t := range c.serving(p) {
			roots[t.Name] = append(roots[t.Name], ids...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(roots)) {
		objects, err := c.home.Closure(ctx, roots[name])
		if err != nil {
			return err
		}
		if err := c.compareObjects(ctx, c.targets[name], objects); err != nil {
			c.fail(Unusable, name, "", err)
		} else if err := c.checkFences(ctx, c.targets[name]); err != nil {
			c.fail(Unusable, name, "", err)
		}
	}
	return nil
}

// checkFences reports the tables on which a fence has been turned off, as by DISABLE TRIGGER ALL.
func (c *checker) checkFences(ctx context.Context, t *target) error {
	unfenced, err := link.Value[[]mapping.Name](ctx, t.Link,
		"SELECT jsonb_agg(shunt.name_of(tgrelid)) FROM pg_trigger WHERE tgname = 'shunt_fence' AND tgenabled <> 'A'")
	for _, p := range c.tables() {
		if slices.Contains(unfenced, p.Name) && slices.Contains(c.serving(p), t) {
			c.find(Drift, t.Name, p.String(),
				fmt.Sprintf("table %s on %s would not stop the writes of a router that is out of date", p.Name, t.Name),
				fmt.Sprintf("Directly on %s, run ALTER TABLE %s ENABLE ALWAYS TRIGGER shunt_fence.",
					t.Name, definition.RelationID(p.Name).SQL()))
		}
	}
	return err
}

// repair names a call that moves nothing, and makes a table's twin and targets agree again.
func repair(p mapping.Placement) string {
	if p.Distribution != 0 {
		return "repeat the call that distributed it, or call shunt.move_partition with a partition's present target."
	}
	return "repeat the call of shunt.add_mapping that placed it."
}

// restore says how a target gets back a table that it has lost. One that was only created anew would read as empty.
func restore(p mapping.Placement, target string) string {
	if p.Distribution != 0 || len(p.Targets(mapping.Current)) == 1 {
		return fmt.Sprintf("Directly on %s, give it back its name, or restore it with its rows from a backup.", target)
	}
	return fmt.Sprintf("To fill it from another copy, run CALL shunt.remove_mapping(%[1]s) through a router, "+
		"and then CALL shunt.add_mapping(%[1]s).",
		quote.Literal(p.Schema)+", "+quote.Literal(p.Object)+", "+quote.Literal(target))
}

func (c *checker) compareObjects(ctx context.Context, t *target, objects []*definition.Object) error {
	if err := t.Load(ctx, definition.IDs(objects)); err != nil {
		return err
	}
	roles, err := t.Roles(ctx)
	if err != nil {
		return err
	}
	for _, want := range objects {
		have := t.Get(want.ID)
		if have != nil {
			if err := c.home.Load(ctx, have.Uses()); err != nil {
				return err
			}
			c.compareProperties(t, want, have, roles)
		}
		if differences := c.differences(want, have); differences != nil {
			problem := fmt.Sprintf("%s on %s %s", want, t.Name, strings.Join(differences, "; it "))
			c.find(Drift, t.Name, want.ID.String(), problem, c.remedy(t, want, have))
			if want.Form == definition.Table {
				t.drifted[want.Qualified()] = have == nil || have.Shape != want.Shape
			}
		}
	}
	return nil
}

// remedy says how to make an object on a target what it is at home. have may be nil.
func (c *checker) remedy(t *target, want, have *definition.Object) string {
	remedy := fmt.Sprintf("Directly on %s, make it as it is at home.", t.Name)
	i := slices.IndexFunc(c.Layout.Placements, func(p mapping.Placement) bool {
		return p.Name == want.Qualified() && p.Kind == mapping.Table
	})
	switch {
	case i < 0 || want.Form != definition.Table:
		return remedy
	case have == nil:
		return restore(c.Layout.Placements[i], t.Name)
	}
	return remedy + " To add the constraints, indexes, triggers and policies that it lacks, " + repair(c.Layout.Placements[i])
}

// compareProperties reports what is no part of a definition, and yet decides who sees which rows, or whether they outlast a crash.
func (c *checker) compareProperties(t *target, want, have *definition.Object, roles definition.Roles) {
	if want.Form != have.Form {
		return
	}
	report := func(there, atHome, action string) {
		c.find(Drift, t.Name, want.ID.String(), fmt.Sprintf("%s is %s on %s, and %s at home", want, there, t.Name, atHome),
			fmt.Sprintf("Directly on %s, run ALTER %s %s.", t.Name, want.Target, action))
	}
	ownerMatters := want.Form == definition.Table || want.Form == definition.View || want.Definer
	if ownerMatters && want.Owner != have.Owner && roles.KeepsOwner(want) {
		report(fmt.Sprintf("owned by %q", have.Owner), fmt.Sprintf("by %q", want.Owner), "OWNER TO "+quote.Ident(want.Owner))
	}
	if there, atHome := have.Persistence(), want.Persistence(); there != atHome && there != "" && atHome != "" {
		report(strings.ToLower(there), strings.ToLower(atHome), "SET "+atHome)
	}
}

// differences leaves out what a target may have of its own: plain indexes, grants, and foreign keys to tables that home lacks.
func (c *checker) differences(want, have *definition.Object) (differences []string) {
	switch {
	case have == nil:
		return []string{"is missing"}
	case want.Kind == definition.Schema, want.Form == definition.Sequence, want.Form == definition.View && want.Guards > 0:
		return nil
	case want.Form != have.Form:
		return []string{"is a " + have.Form}
	}
	for _, p := range have.Lacks(want) {
		if p.Kind != definition.Grant || want.Form == definition.Table && want.Owner == have.Owner {
			differences = append(differences, fmt.Sprintf("lacks %s (%s)", p, p.Definition))
		}
	}
	for _, p := range want.Lacks(have) {
		beyondHome := p.Kind == definition.ForeignKey &&
			slices.ContainsFunc(p.Needs, func(id definition.ID) bool { return c.home.Get(id) == nil })
		if p.Binding() && !beyondHome {
			differences = append(differences, fmt.Sprintf("has %s (%s), which home lacks", p, p.Definition))
		}
	}
	for _, child := range have.Children {
		if !slices.Contains(want.Children, child) {
			differences = append(differences, fmt.Sprintf("has the partition or child %s, which home lacks", child))
		}
	}
	if differences == nil && want.Shape != have.Shape {
		differences = []string{"is not defined as it is at home"}
	}
	return differences
}
