package plan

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

// CheckCode requires all code on a target to find there whatever it touches: code that moves, and code
// already placed whose tables move. A view or function that only its schema's rule covers stays at home instead.
func (p *Plan) CheckCode(ctx context.Context, home *definition.Catalog) error {
	if len(p.Moves) == 0 && !p.CodeChanged {
		return nil
	}
	objects, err := p.codeOnTargets(ctx, home)
	if err != nil {
		return err
	}
	if _, err := home.Closure(ctx, definition.IDs(objects)); err != nil {
		return err
	}
	// One that stays at home may take others with it, so only a pass in which none does is final.
	for {
		var refusal error
		sentHome := false
		p.claims = map[definition.ID]string{}
		for _, o := range objects {
			s, _ := SubjectOf(o)
			at := p.Final(s)
			if at.Targets == nil || at.Unmapped {
				continue
			}
			check := codeCheck{plan: p, home: home, subject: s, at: at, seen: map[visit]bool{}}
			err := check.object(o)
			if s.Kind != mapping.Table && !p.Named(s.Name) && (err != nil || check.needsNoTarget()) {
				m := p.Add(s)
				m.To, sentHome = Location{}, true
				if m.Objects == nil {
					m.Objects = []*definition.Object{o}
				}
			} else if refusal == nil {
				refusal = err
			}
		}
		if !sentHome {
			return refusal
		}
	}
}

// codeOnTargets returns home's definitions of what moves, and of the placed objects that have code.
func (p *Plan) codeOnTargets(ctx context.Context, home *definition.Catalog) ([]*definition.Object, error) {
	ids, err := link.Value[[]definition.ID](ctx, home.Link, tablesWithCodeSQL)
	if err != nil {
		return nil, err
	}
	for _, placed := range p.Layout.Placements {
		if placed.Kind == mapping.View || placed.Kind == mapping.Function {
			found, err := home.Find(ctx, placed.Name)
			if err != nil {
				return nil, err
			}
			ids = append(ids, found...)
		}
	}
	if err := home.Load(ctx, ids); err != nil {
		return nil, err
	}
	var objects []*definition.Object
	for _, m := range p.Moves {
		objects = append(objects, m.Objects...)
	}
	for _, id := range ids {
		if o := home.Get(id); o != nil {
			if s, ok := SubjectOf(o); ok && s.Kind != mapping.Sequence && p.bySubject[s] == nil {
				objects = append(objects, o)
			}
		}
	}
	return objects, nil
}

// A codeCheck follows the code of one object that runs on the targets in at.
type codeCheck struct {
	plan    *Plan
	home    *definition.Catalog
	subject Subject
	at      Location

	what    string // the code being followed, for messages
	seen    map[visit]bool
	touches bool // it reaches some table
}

// A visit is a use by code that the user has or has not vouched for, by mapping it.
type visit struct {
	definition.Touch
	vouched bool
}

// needsNoTarget reports whether a view or function that is new to the layout would do as well at home.
func (k *codeCheck) needsNoTarget() bool {
	m := k.plan.bySubject[k.subject]
	return m != nil && !k.touches && !m.adopted && m.Before.Holders == nil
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
			table := Table(id.Qualified())
			if at := k.plan.Final(table); len(at.Targets) > len(k.at.Targets) {
				return k.refuse(table, fmt.Sprintf("a write through it would miss some copies of %s, which would be %s", o, at),
					"Map both to the same targets, or leave the view at home.")
			}
		}
	}
	return nil
}

func (k *codeCheck) part(owner *definition.Object, p definition.Part) error {
	several := len(k.at.Targets) > 1
	const wayOut = "Drop it, or keep the table whole on one target."
	switch {
	case p.Kind == definition.ForeignKey, p.Kind == definition.Column && several: // the router evaluates such a default
		return nil
	case p.Kind == definition.Rule:
		return k.refuse(k.subject, "the router does not follow rules", "Replace it with a trigger, or leave the table at home.")
	case p.Kind == definition.Trigger && several && k.at.Distribution == 0:
		return k.refuse(k.subject, "it would fire on every copy", wayOut)
	case p.Kind == definition.Trigger && several && p.PerStatement:
		return k.refuse(k.subject, "it would see each target's share of a statement as a statement", wayOut)
	}
	for _, id := range p.Needs {
		o := k.home.Get(id)
		if id == owner.ID || o == nil || p.Kind == definition.Column && o.Form == definition.Sequence {
			continue
		}
		if p.Before && k.at.Key != "" && o.Trigger && o.Body.MayChange(k.at.Key) {
			return k.refuse(k.subject, fmt.Sprintf("it may change the distribution key %q", k.at.Key), wayOut)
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
		function := Function(o.Qualified())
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
func (k *codeCheck) vouched(function Subject) bool {
	m := k.plan.bySubject[function]
	return k.plan.Final(function).covers(k.at.Targets) && (m == nil || !m.optional || m.adopted || m.Before.Holders != nil)
}

func (k *codeCheck) relation(o *definition.Object, v visit) error {
	k.touches = true
	s, _ := SubjectOf(o)
	at := k.plan.Final(s)
	colocated := at.Distribution != 0 && at.Distribution == k.at.Distribution && at.Key != "" && !at.Unmapped
	switch {
	case colocated && v.vouched:
		return nil
	case colocated:
		return k.refuse(s, fmt.Sprintf("it uses %s, and would see only one target's rows", o),
			"If a function does so only for rows with the same key, say so by mapping it to the same targets with shunt.add_mapping.")
	case at.Distribution != 0:
		return k.refuse(s, fmt.Sprintf("it uses %s, which would be %s", o, at),
			"Keep both whole on one target, or leave the code at home.")
	case !at.covers(k.at.Targets):
		return k.refuse(s, fmt.Sprintf("it uses %s, which would be %s", o, at),
			fmt.Sprintf("In the same transaction, map %s to %s.", o.ID, strings.Join(k.at.Targets, ", ")))
	case v.Writes && len(at.Targets) > 1:
		return k.refuse(s, fmt.Sprintf("it writes %s, and would change only one of its copies", o), "Keep both on one target alone.")
	}
	return nil
}

func (k *codeCheck) sequence(o *definition.Object) error {
	if _, claimed := k.plan.claims[o.ID]; !claimed && o.Users == nil && len(k.at.Targets) == 1 {
		k.plan.claims[o.ID] = k.at.Targets[0]
	}
	owner := k.plan.SequenceOwner(o)
	if slices.Equal(owner.Targets, k.at.Targets) {
		return nil
	}
	because := k.subject
	for _, user := range o.Users {
		if table := Table(user.Table.Qualified()); k.plan.bySubject[table] != nil {
			because = table
		}
	}
	return k.refuse(because, fmt.Sprintf("it uses %s, which would be %s", o, owner), "Keep all that uses the sequence on one target alone.")
}

// refuse returns nil if neither the code nor the cause of the fault moves, since then this change is not to blame.
func (k *codeCheck) refuse(cause Subject, fault, hint string) error {
	if k.plan.bySubject[k.subject] == nil && k.plan.bySubject[cause] == nil && !k.plan.CodeChanged {
		return nil
	}
	return sqlerr.Unsupported(fmt.Sprintf("%s cannot run on %s: %s", k.what, strings.Join(k.at.Targets, ", "), fault), hint)
}

// CheckExpression requires that an expression can run on a table's targets, and returns the functions and types that it needs there.
// what names it in errors. The sequences in lent will be wherever it runs.
func (p *Plan) CheckExpression(
	ctx context.Context, home *definition.Catalog, m *Move, what, sql string, lent []definition.ID,
) ([]definition.ID, error) {
	expression, err := home.Expression(ctx, sql)
	if err != nil {
		return nil, err
	}
	check := codeCheck{plan: p, home: home, subject: m.Subject, at: m.To, what: what, seen: map[visit]bool{}}
	if expression.Body.Opaque != "" {
		return nil, check.refuse(m.Subject, expression.Body.Opaque,
			"Add the column without it, and give the rows their values with UPDATE.")
	}
	if _, err := home.Closure(ctx, expression.Uses()); err != nil {
		return nil, err
	}
	var needs []definition.ID
	for _, t := range expression.Touches {
		if slices.Contains(lent, t.ID) {
			continue
		}
		if err := check.use(visit{Touch: t}); err != nil {
			return nil, err
		}
		if t.Kind != definition.Relation {
			needs = append(needs, t.ID)
		}
	}
	return needs, nil
}

// MayTouchRelation reports whether an object uses a table, view or sequence, or has a body that cannot be read.
func MayTouchRelation(o *definition.Object) bool {
	return o.Body.Opaque != "" || slices.ContainsFunc(o.Uses(), func(id definition.ID) bool { return id.Kind == definition.Relation })
}
