package reshape

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// tablesWithCodeSQL finds the tables that may run code which touches others.
const tablesWithCodeSQL = `
	SELECT jsonb_agg(shunt.object_id('pg_class', relation)) FROM (
		SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal AND tgname <> 'shunt_twin'
		UNION SELECT polrelid FROM pg_policy
		UNION SELECT coalesce(k.conrelid, a.adrelid) FROM pg_depend d
			LEFT JOIN pg_constraint k ON (d.classid, d.objid) = ('pg_constraint'::regclass, k.oid)
			LEFT JOIN pg_attrdef a ON (d.classid, d.objid) = ('pg_attrdef'::regclass, a.oid)
			WHERE d.refclassid = 'pg_proc'::regclass AND d.classid IN ('pg_constraint'::regclass, 'pg_attrdef'::regclass)) t (relation)
	WHERE shunt.guard_count(relation) > 0`

// checkCode requires all code on a target to find there whatever it touches: code that moves, and code
// already placed whose tables move. A view or function that only its schema's rule covers stays at home instead.
func (c *change) checkCode(ctx context.Context) error {
	if len(c.plan.moves) == 0 && !c.plan.recoded {
		return nil
	}
	objects, err := c.codeOnTargets(ctx)
	if err != nil {
		return err
	}
	if _, err := c.home.Closure(ctx, definition.IDs(objects)); err != nil {
		return err
	}
	// One that stays at home may take others with it, so only a pass in which none does is final.
	for {
		var refusal error
		retreated := false
		c.plan.claims = map[definition.ID]string{}
		for _, o := range objects {
			s, _ := subjectOf(o)
			at := c.plan.final(s)
			if at.targets == nil || at.unmapped {
				continue
			}
			check := codeCheck{plan: c.plan, home: c.home, subject: s, at: at, seen: map[visit]bool{}}
			err := check.object(o)
			if s.kind != mapping.Table && !c.plan.named(s.Name) && (err != nil || check.pointless()) {
				m := c.plan.move(s)
				m.to, retreated = location{}, true
				if m.objects == nil {
					m.objects = []*definition.Object{o}
				}
			} else if refusal == nil {
				refusal = err
			}
		}
		if !retreated {
			return refusal
		}
	}
}

// codeOnTargets returns home's definitions of what moves, and of the placed objects that have code.
func (c *change) codeOnTargets(ctx context.Context) ([]*definition.Object, error) {
	ids, err := link.Value[[]definition.ID](ctx, c.home.Link, tablesWithCodeSQL)
	if err != nil {
		return nil, err
	}
	for _, p := range c.plan.layout.Placements {
		if p.Kind == mapping.View || p.Kind == mapping.Function {
			found, err := c.home.Find(ctx, p.Name)
			if err != nil {
				return nil, err
			}
			ids = append(ids, found...)
		}
	}
	if err := c.home.Load(ctx, ids); err != nil {
		return nil, err
	}
	var objects []*definition.Object
	for _, m := range c.plan.moves {
		objects = append(objects, m.objects...)
	}
	for _, id := range ids {
		if o := c.home.Get(id); o != nil {
			if s, ok := subjectOf(o); ok && s.kind != mapping.Sequence && c.plan.bySubject[s] == nil {
				objects = append(objects, o)
			}
		}
	}
	return objects, nil
}

// A codeCheck follows the code of one object that runs on the targets in at.
type codeCheck struct {
	plan    *plan
	home    *definition.Catalog
	subject subject
	at      location

	what    string // the code being followed, for messages
	seen    map[visit]bool
	touches bool // it reaches some table
}

// A visit is a use by code that the user has or has not vouched for, by mapping it.
type visit struct {
	definition.Touch
	vouched bool
}

// pointless reports whether a view or function that is new to the layout would do as well at home.
func (k *codeCheck) pointless() bool {
	m := k.plan.bySubject[k.subject]
	return m != nil && !k.touches && !m.adopted && m.before.Holders == nil
}

func (k *codeCheck) object(o *definition.Object) error {
	k.what = o.String()
	switch {
	case o.Trigger:
		return nil // it is checked with each table that fires it
	case o.Kind == definition.Function:
		return k.use(visit{Touch: definition.Touch{ID: o.ID}})
	case o.Form == definition.View:
		if err := k.view(o); err != nil {
			return err
		}
	}
	for _, p := range o.Parts {
		k.what = fmt.Sprintf("%s of %s", p, o)
		if err := k.part(o, p); err != nil {
			return err
		}
	}
	return nil
}

func (k *codeCheck) view(view *definition.Object) error {
	for _, id := range view.Needs {
		if id == view.ID {
			continue
		}
		if err := k.use(visit{Touch: definition.Touch{ID: id}}); err != nil {
			return err
		}
		if o := k.home.Get(id); view.Updatable && o != nil && o.Form == definition.Table {
			table := subject{id.Qualified(), mapping.Table}
			if at := k.plan.final(table); len(at.targets) > len(k.at.targets) {
				return k.refuse(table, fmt.Sprintf("a write through it would miss some copies of %s, which would be %s", o, at),
					"Map both to the same targets, or leave the view at home.")
			}
		}
	}
	return nil
}

func (k *codeCheck) part(owner *definition.Object, p definition.Part) error {
	several := len(k.at.targets) > 1
	const wayOut = "Drop it, or keep the table whole on one target."
	switch {
	case p.Kind == definition.ForeignKey, p.Kind == definition.Column && several: // the router evaluates such a default
		return nil
	case p.Kind == definition.Rule:
		return k.refuse(k.subject, "the router does not follow rules", "Replace it with a trigger, or leave the table at home.")
	case p.Kind == definition.Trigger && several && k.at.distribution == 0:
		return k.refuse(k.subject, "it would fire on every copy", wayOut)
	case p.Kind == definition.Trigger && several && p.PerStatement:
		return k.refuse(k.subject, "it would see each target's share of a statement as a statement", wayOut)
	}
	for _, id := range p.Needs {
		o := k.home.Get(id)
		if id == owner.ID || o == nil || p.Kind == definition.Column && o.Form == definition.Sequence {
			continue
		}
		if p.Before && k.at.key != "" && o.Trigger && o.Body.MayChange(k.at.key) {
			return k.refuse(k.subject, fmt.Sprintf("it may change the distribution key %q", k.at.key), wayOut)
		}
		if err := k.use(visit{Touch: definition.Touch{ID: id}}); err != nil {
			return err
		}
	}
	return nil
}

func (k *codeCheck) use(v visit) error {
	o := k.home.Get(v.ID)
	if o == nil || k.seen[v] {
		return nil
	}
	k.seen[v] = true
	switch {
	case o.Form == definition.Sequence:
		return k.sequence(o)
	case o.Kind == definition.Relation:
		return k.relation(o, v)
	case o.Kind == definition.Function:
		function := subject{o.Qualified(), mapping.Function}
		v.vouched = k.vouched(function)
		if o.Body.Opaque != "" && !v.vouched {
			err := k.refuse(function, fmt.Sprintf("what %s touches cannot be known, as %s", o, o.Body.Opaque),
				"If all that it touches is there, say so by mapping the function to the same targets with shunt.add_mapping.")
			if err != nil {
				return err
			}
		}
	}
	touches := slices.Clone(o.Touches)
	for _, id := range o.Needs {
		touches = append(touches, definition.Touch{ID: id})
	}
	for _, t := range touches {
		if err := k.use(visit{t, v.vouched}); err != nil {
			return err
		}
	}
	return nil
}

// vouched reports whether the user has mapped a function to the targets by name, or it came from there.
func (k *codeCheck) vouched(function subject) bool {
	m := k.plan.bySubject[function]
	return k.plan.final(function).covers(k.at.targets) && (m == nil || !m.optional || m.adopted || m.before.Holders != nil)
}

func (k *codeCheck) relation(o *definition.Object, v visit) error {
	k.touches = true
	s, _ := subjectOf(o)
	at := k.plan.final(s)
	colocated := at.distribution != 0 && at.distribution == k.at.distribution && at.key != "" && !at.unmapped
	switch {
	case colocated && v.vouched:
		return nil
	case colocated:
		return k.refuse(s, fmt.Sprintf("it uses %s, and would see only one target's rows", o),
			"If a function does so only for rows with the same key, say so by mapping it to the same targets with shunt.add_mapping.")
	case at.distribution != 0:
		return k.refuse(s, fmt.Sprintf("it uses %s, which would be %s", o, at),
			"Keep both whole on one target, or leave the code at home.")
	case !at.covers(k.at.targets):
		return k.refuse(s, fmt.Sprintf("it uses %s, which would be %s", o, at),
			fmt.Sprintf("In the same transaction, map %s to %s.", o.ID, strings.Join(k.at.targets, ", ")))
	case v.Writes && len(at.targets) > 1:
		return k.refuse(s, fmt.Sprintf("it writes %s, and would change only one of its copies", o), "Keep both on one target alone.")
	}
	return nil
}

func (k *codeCheck) sequence(o *definition.Object) error {
	if _, claimed := k.plan.claims[o.ID]; !claimed && o.Users == nil && len(k.at.targets) == 1 {
		k.plan.claims[o.ID] = k.at.targets[0]
	}
	owner := k.plan.sequenceOwner(o)
	if slices.Equal(owner.targets, k.at.targets) {
		return nil
	}
	because := k.subject
	for _, user := range o.Users {
		if table := (subject{user.Table.Qualified(), mapping.Table}); k.plan.bySubject[table] != nil {
			because = table
		}
	}
	return k.refuse(because, fmt.Sprintf("it uses %s, which would be %s", o, owner), "Keep all that uses the sequence on one target alone.")
}

// refuse returns nil if neither the code nor the cause of the fault moves, since then this change is not to blame.
func (k *codeCheck) refuse(cause subject, fault, hint string) error {
	if k.plan.bySubject[k.subject] == nil && k.plan.bySubject[cause] == nil && !k.plan.recoded {
		return nil
	}
	return sqlerr.Unsupported(fmt.Sprintf("%s cannot run on %s: %s", k.what, strings.Join(k.at.targets, ", "), fault), hint)
}
