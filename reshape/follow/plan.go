package follow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// placeable gives the kinds of the objects that can be placed, by their keywords.
var placeable = map[string]mapping.Kind{
	"TABLE": mapping.Table, "VIEW": mapping.View, "SEQUENCE": mapping.Sequence, "ROUTINE": mapping.Function,
}

// subjectOfEntry returns false for an object that is never placed.
func subjectOfEntry(e *definition.Entry) (plan.Subject, bool) {
	kind, ok := placeable[e.Keyword]
	return plan.Subject{Name: e.Qualified(), Kind: kind}, ok
}

// findChanges keeps, of what the statement has changed, what a target has, may have or must get.
func (f *follower) findChanges(ctx context.Context) error {
	after, err := definition.TakeInventory(ctx, f.home.Link, f.before, f.confinedTo())
	if err != nil {
		return err
	}
	var reworded []uint32
	if f.Renames {
		if reworded, err = after.Reworded(ctx, f.home.Link); err != nil {
			return err
		}
	}
	changes := after.Since(f.before, func(e *definition.Entry) bool { return slices.Contains(reworded, e.OID) || f.alters(e) })
	f.changes = slices.DeleteFunc(changes, func(c definition.Change) bool { return !f.concernsTargets(c) })
	if f.Refusal != nil && slices.ContainsFunc(f.changes, func(c definition.Change) bool {
		return c.Before == nil || c.Before.Kind == definition.Relation || f.Roles && f.holdersOf(c) != nil
	}) {
		return f.Refusal
	}
	f.holders = map[*definition.Entry][]string{}
	for _, c := range f.changes {
		if c.Before != nil {
			f.holders[c.Before] = f.holdersOf(c)
		}
	}
	return nil
}

// concernsTargets reports whether a change is of an object that a target may have, or of a new one that must be placed.
func (f *follower) concernsTargets(c definition.Change) bool {
	if c.Before == nil {
		return c.After.Joins || f.MapsNew && c.After.Name == f.Creates && c.After.Keyword != "SEQUENCE"
	}
	return f.holdersOf(c) != nil || c.Before.Kind == definition.Schema
}

// holdersOf returns the targets that may have an object that has changed, by the layout before the statement.
func (f *follower) holdersOf(c definition.Change) (targets []string) {
	s, _ := subjectOfEntry(c.Before)
	targets = f.plan.Serving(s)
	if c.Before.Kind == definition.Relation {
		for _, user := range slices.Concat(c.Before.Users, cmp.Or(c.After, c.Before).Users) {
			targets = append(targets, f.plan.Serving(plan.Table(user))...)
		}
	} else {
		for target, db := range f.plan.Layout.Targets {
			// What a target accepts is not known until it has answered once.
			unknown := !f.snapshot.Up.Has(db) && !f.snapshot.Accepts(db)
			if (unknown || f.snapshot.Accepting[c.Before.Schema].Has(db)) && f.plan.InUse(target) {
				targets = append(targets, target)
			}
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// planChanges makes a move for each changed object that is placed, which goes nowhere, and for each new one that a mapping covers.
func (f *follower) planChanges(ctx context.Context) error {
	for _, c := range f.changes {
		if c.After == nil {
			continue
		}
		s, ok := subjectOfEntry(c.After)
		placed := f.plan.Serving(s) != nil
		f.plan.CodeChanged = f.plan.CodeChanged || s.Kind == mapping.Function && c.Before != nil
		if !ok || s.Kind == mapping.Sequence || !placed && c.Before != nil {
			continue
		}
		ids := []definition.ID{c.After.ID}
		if s.Kind == mapping.Function {
			overloads, err := f.home.Find(ctx, s.Name)
			if err != nil {
				return err
			}
			ids = slices.DeleteFunc(overloads, func(id definition.ID) bool { return id.Kind != definition.Function })
		}
		if err := f.home.Load(ctx, ids); err != nil {
			return err
		}
		if err := f.planSubject(s, ids, placed); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) planSubject(s plan.Subject, ids []definition.ID, placed bool) error {
	if !placed {
		for _, id := range ids {
			if err := f.plan.Place(f.home.Get(id), false); err != nil {
				return err
			}
		}
		return nil
	}
	at := f.plan.Final(s)
	m := f.plan.Add(s)
	m.To, m.Objects = at, nil
	for _, id := range ids {
		m.Objects = append(m.Objects, f.home.Get(id))
	}
	return nil
}

// checkPlan makes the checks that a change of the layout would.
func (f *follower) checkPlan(ctx context.Context) error {
	if err := f.plan.CheckFamilies(); err != nil {
		return err
	}
	if err := f.checkForeignKeys(ctx); err != nil {
		return err
	}
	if err := f.plan.CheckTypes(ctx, f.home.Link); err != nil {
		return err
	}
	return f.plan.CheckCode(ctx, f.home)
}

// checkForeignKeys lets a table at home refer to a placed one until COMMIT, so that the transaction can go on to place it.
func (f *follower) checkForeignKeys(ctx context.Context) error {
	split, err := f.plan.SplitKeys(ctx, f.home.Link)
	if err != nil {
		return err
	}
	for _, k := range split {
		if f.plan.Final(plan.Table(k.Child)).Targets != nil {
			return k.Err
		}
		refusal := sqlerr.From(k.Err)
		err := f.home.Exec(ctx, "SELECT shunt.await_placing(shunt.find_relation($1, $2), $3, $4, $5)",
			k.Child.Schema, k.Child.Object, k.Name, refusal.Message, refusal.Hint)
		if err != nil {
			return err
		}
	}
	return nil
}

// checkExpression requires that an expression can run on a table's targets, and notes what it needs there.
func (f *follower) checkExpression(ctx context.Context, m *plan.Move, what, sql string, lent ...definition.ID) error {
	needs, err := f.plan.CheckExpression(ctx, f.home, m, what, sql, lent)
	f.called = append(f.called, needs...)
	return err
}

// checkConversions checks the statement's USING clauses, which run once on each target.
func (f *follower) checkConversions(ctx context.Context) error {
	if f.subject() == nil {
		return nil
	}
	m := f.plan.MoveOf(plan.Table(f.subject().Table))
	if m == nil {
		return nil
	}
	for _, column := range slices.Sorted(maps.Keys(f.Using)) {
		what, using := fmt.Sprintf("the USING clause for column %q", column), f.Using[column]
		if using.Clock && len(m.To.Targets) > 1 {
			return sqlerr.Unsupported(what+" reads the time, which each target would read otherwise", "Give the time as a constant.")
		}
		if err := f.checkExpression(ctx, m, what, using.SQL); err != nil {
			return err
		}
	}
	return nil
}

// checkPortable keeps a function that statements may call on a site from coming to read tables, of which it might see only a share.
func (f *follower) checkPortable(ctx context.Context, s *participant, changes []definition.Change) error {
	for _, c := range changes {
		if c.After == nil || c.After.Identity == c.Before.Identity || c.After.Kind != definition.Function {
			continue
		}
		function := f.home.Get(c.After.ID)
		if !function.Portable || f.plan.Serving(plan.Function(function.Qualified())) != nil {
			continue
		}
		closure, err := f.home.Closure(ctx, []definition.ID{function.ID})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(closure, plan.MayTouchRelation) {
			return sqlerr.Unsupported(
				fmt.Sprintf("%s is on %s because it is IMMUTABLE and PARALLEL SAFE, and would now be able to read tables", function, s),
				"Declare it STABLE, so that it runs at home.")
		}
	}
	return nil
}
