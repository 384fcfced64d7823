package reshape

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// subjectOfEntry returns false for an object that is never placed.
func subjectOfEntry(e *definition.Entry) (subject, bool) {
	kind, ok := map[string]mapping.Kind{"TABLE": mapping.Table, "VIEW": mapping.View, "SEQUENCE": mapping.Sequence, "ROUTINE": mapping.Function}[e.Keyword]
	return subject{e.Qualified(), kind}, ok
}

// serving returns the targets that serve an object by the plan's layout.
func (p *plan) serving(s subject) []string {
	if placement := p.placed[s]; placement != nil {
		return placement.Targets(mapping.Current)
	}
	return nil
}

// findChanges keeps, of what the statement has changed, what a target has, may have or must get.
func (r *redefinition) findChanges(ctx context.Context) error {
	after, err := definition.TakeInventory(ctx, r.home.Link, r.before, r.confinedTo())
	if err != nil {
		return err
	}
	var reworded []uint32
	if r.Renames {
		if reworded, err = after.Reworded(ctx, r.home.Link); err != nil {
			return err
		}
	}
	subject := r.subject()
	r.changes = slices.DeleteFunc(after.Since(r.before, func(e *definition.Entry) bool {
		return slices.Contains(reworded, e.OID) || subject != nil && e.Keyword == "TABLE" && (e.Qualified() == subject.Table || slices.Contains(r.Reached, e.Qualified()))
	}), func(c definition.Change) bool {
		if c.Before == nil {
			return !c.After.Joins && (!r.MapsNew || c.After.Name != r.Creates || c.After.Keyword == "SEQUENCE")
		}
		return r.reach(c) == nil && c.Before.Kind != definition.Schema
	})
	if r.Refusal != nil && slices.ContainsFunc(r.changes, func(c definition.Change) bool {
		return c.Before == nil || c.Before.Kind == definition.Relation || r.Roles && r.reach(c) != nil
	}) {
		return r.Refusal
	}
	r.reaches = map[*definition.Entry][]string{}
	for _, c := range r.changes {
		if c.Before != nil {
			r.reaches[c.Before] = r.reach(c)
		}
	}
	return nil
}

// reach returns the targets that may have an object that has changed, by the layout before the statement.
func (r *redefinition) reach(c definition.Change) (targets []string) {
	s, _ := subjectOfEntry(c.Before)
	targets = r.plan.serving(s)
	if c.Before.Kind == definition.Relation {
		for _, user := range slices.Concat(c.Before.Users, cmp.Or(c.After, c.Before).Users) {
			targets = append(targets, r.plan.serving(subject{user, mapping.Table})...)
		}
	} else {
		for target, db := range r.plan.layout.Targets {
			// What a target accepts is not known until it has answered once.
			if (r.snapshot.Accepting[c.Before.Schema].Has(db) || !r.snapshot.Up.Has(db) && !r.snapshot.Accepts(db)) && r.plan.inUse(target) {
				targets = append(targets, target)
			}
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

func (p *plan) inUse(target string) bool {
	return slices.ContainsFunc(p.layout.Placements, func(p mapping.Placement) bool { return slices.Contains(p.Targets(mapping.Current), target) })
}

// followNames makes the layout say the new names of objects and keys, and forget what was dropped.
func (r *redefinition) followNames(ctx context.Context) error {
	changes := slices.Clone(r.changes)
	slices.SortStableFunc(changes, func(c, d definition.Change) int { // a schema's mapping comes before its objects'
		return len(cmp.Or(c.Before, c.After).Name) - len(cmp.Or(d.Before, d.After).Name)
	})
	for _, c := range changes {
		if c.Before == nil {
			continue
		}
		from, _ := subjectOfEntry(c.Before)
		var to mapping.Name
		if c.After != nil {
			to = c.After.Qualified()
		}
		placed := r.plan.serving(from) != nil
		if c.Before.Kind == definition.Schema {
			from.kind, from.Object = "schema", mapping.WholeSchema
			if placed = r.plan.rules[from.Name] != nil; c.After != nil {
				to.Object = mapping.WholeSchema
			}
		}
		if placed && from.Name != to {
			if err := r.takeNumber(ctx); err != nil {
				return err
			}
			if err := r.home.Exec(ctx, "SELECT shunt.follow_name($1, $2, $3, $4, $5)", string(from.kind), from.Schema, from.Object, to.Schema, to.Object); err != nil {
				return err
			}
		}
		if at := r.plan.final(from); placed && at.distribution != 0 && c.After != nil {
			if err := r.followKey(ctx, c, at.key); err != nil {
				return err
			}
		}
	}
	return r.joinFamilies(ctx)
}

// joinFamilies maps the tables that have become partitions or children of a placed table as that is mapped.
func (r *redefinition) joinFamilies(ctx context.Context) error {
	changed := r.number != 0
	for _, c := range r.changes {
		if c.Before != nil || !c.After.Joins {
			continue
		}
		if err := r.home.Exec(ctx, "SELECT shunt.follow_family($1, $2)", c.After.Schema, c.After.Name); err != nil {
			return err
		}
		changed = true
	}
	if !changed && !r.Renames {
		return nil
	}
	return r.replan(ctx)
}

// followKey also checks the table's unique constraints and the type of its key.
func (r *redefinition) followKey(ctx context.Context, c definition.Change, key string) error {
	for _, m := range c.Before.Members {
		if m.Kind != definition.ColumnMember || m.Name != key {
			continue
		}
		now := c.After.Counterpart(m)
		if now == nil {
			return sqlerr.Unsupported(fmt.Sprintf("column %q cannot be dropped, since it is the distribution key of %s", key, c.After.ID),
				"Distribute a new table by another column, and copy the rows into it.")
		}
		key = now.Name
		break
	}
	return r.home.Exec(ctx, "SELECT shunt.follow_key($1, $2, $3)", c.After.Schema, c.After.Name, key)
}

// planChanges makes a move for each changed object that is placed, which goes nowhere, and for each new one that a mapping covers.
func (r *redefinition) planChanges(ctx context.Context) error {
	for _, c := range r.changes {
		if c.After == nil {
			continue
		}
		s, placeable := subjectOfEntry(c.After)
		placed := r.plan.serving(s) != nil
		r.plan.recoded = r.plan.recoded || s.kind == mapping.Function && c.Before != nil
		if !placeable || s.kind == mapping.Sequence || !placed && c.Before != nil {
			continue
		}
		ids := []definition.ID{c.After.ID}
		if s.kind == mapping.Function {
			overloads, err := r.home.Find(ctx, s.Name)
			if err != nil {
				return err
			}
			ids = slices.DeleteFunc(overloads, func(id definition.ID) bool { return id.Kind != definition.Function })
		}
		if err := r.home.Load(ctx, ids); err != nil {
			return err
		}
		if err := r.planSubject(s, ids, placed); err != nil {
			return err
		}
	}
	return nil
}

func (r *redefinition) planSubject(s subject, ids []definition.ID, placed bool) error {
	if !placed {
		for _, id := range ids {
			if err := r.planObject(r.home.Get(id), false); err != nil {
				return err
			}
		}
		return nil
	}
	at := r.plan.final(s)
	m := r.plan.move(s)
	m.to, m.objects = at, nil
	for _, id := range ids {
		m.objects = append(m.objects, r.home.Get(id))
	}
	return nil
}

// isNew reports whether a move places an object for the first time.
func (m *move) isNew() bool { return m.before.Targets(mapping.Current) == nil }

// checkKeys lets a table at home refer to a placed one until COMMIT, so that the transaction can go on to place it.
func (r *redefinition) checkKeys(ctx context.Context) error {
	return r.eachSplitKey(ctx, func(k foreignKey, fault error) error {
		if r.plan.final(subject{k.Child, mapping.Table}).targets != nil {
			return fault
		}
		refusal := sqlerr.From(fault)
		return r.home.Exec(ctx, "SELECT shunt.await_placing(shunt.find_relation($1, $2), $3, $4, $5)",
			k.Child.Schema, k.Child.Object, k.Name, refusal.Message, refusal.Hint)
	})
}

// checkAllCode adds the statement's own expressions, which run once on each target, to the code that stays there.
func (r *redefinition) checkAllCode(ctx context.Context) error {
	if err := inOrder(ctx, r.checkTypes, r.checkCode); err != nil || r.subject() == nil {
		return err
	}
	m := r.plan.bySubject[subject{r.subject().Table, mapping.Table}]
	if m == nil {
		return nil
	}
	for _, column := range slices.Sorted(maps.Keys(r.Using)) {
		what, using := fmt.Sprintf("the USING clause for column %q", column), r.Using[column]
		if using.Clock && len(m.to.targets) > 1 {
			return sqlerr.Unsupported(what+" reads the time, which each target would read otherwise", "Give the time as a constant.")
		}
		if err := r.checkExpression(ctx, m, what, using.SQL); err != nil {
			return err
		}
	}
	return nil
}

// checkExpression requires that an expression can run on a table's targets, and notes what it needs there.
func (r *redefinition) checkExpression(ctx context.Context, m *move, what, sql string, lent ...definition.ID) error {
	expression, err := r.home.Expression(ctx, sql)
	if err != nil {
		return err
	}
	check := codeCheck{plan: r.plan, home: r.home, subject: m.subject, at: m.to, what: what, seen: map[visit]bool{}}
	if expression.Body.Opaque != "" {
		return check.refuse(m.subject, expression.Body.Opaque, "Add the column without it, and give the rows their values with UPDATE.")
	}
	if _, err := r.home.Closure(ctx, expression.Uses()); err != nil {
		return err
	}
	for _, t := range expression.Touches {
		if slices.Contains(lent, t.ID) {
			continue
		}
		if err := check.use(visit{Touch: t}); err != nil {
			return err
		}
		if t.Kind != definition.Relation {
			r.called = append(r.called, t.ID)
		}
	}
	return nil
}

// checkPortable keeps a function that statements may call on a site from coming to read tables, of which it might see only a share.
func (r *redefinition) checkPortable(ctx context.Context, s *site, changes []definition.Change) error {
	for _, c := range changes {
		if c.After == nil || c.After.Identity == c.Before.Identity || c.After.Kind != definition.Function {
			continue
		}
		function := r.home.Get(c.After.ID)
		if !function.Portable || r.plan.serving(subject{function.Qualified(), mapping.Function}) != nil {
			continue
		}
		closure, err := r.home.Closure(ctx, []definition.ID{function.ID})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(closure, mayTouchRelation) {
			return sqlerr.Unsupported(fmt.Sprintf("%s is on %s because it is IMMUTABLE and PARALLEL SAFE, and would now be able to read tables", function, s),
				"Declare it STABLE, so that it runs at home.")
		}
	}
	return nil
}
