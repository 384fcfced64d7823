// Package plan works out where each object will be after a change of the layout or a DDL statement, and checks the result.
//
// A layout passes only if one database can enforce each foreign key, a table is with its parents and children,
// and all code on a target finds there whatever it touches. The package talks only to home, in the caller's transaction.
package plan

import (
	"context"
	"slices"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
)

// A Plan is the layout as the calls have left its rules, and the moves that make the placements follow.
type Plan struct {
	Layout *mapping.Layout
	Moves  []*Move
	// CodeChanged is set if DDL has changed a function, which any code on a target may call.
	CodeChanged bool

	warn      link.Warn
	rules     map[mapping.Name][]string
	divisions map[mapping.Name]mapping.Division
	placed    map[Subject]*mapping.Placement
	bySubject map[Subject]*Move
	// claims gives the target whose code uses a sequence that no table uses.
	claims map[definition.ID]string
}

// Read returns a plan without moves for the layout that home's transaction sees.
func Read(ctx context.Context, home *link.Link, warn link.Warn) (*Plan, error) {
	layout, err := ReadLayout(ctx, home)
	if err != nil {
		return nil, err
	}
	return newPlan(layout, warn), nil
}

// ReadLayout returns the layout that home's transaction sees.
func ReadLayout(ctx context.Context, home *link.Link) (*mapping.Layout, error) {
	return link.Value[*mapping.Layout](ctx, home, "SELECT shunt.layout()")
}

func newPlan(layout *mapping.Layout, warn link.Warn) *Plan {
	p := &Plan{
		Layout: layout, warn: warn, rules: map[mapping.Name][]string{}, divisions: map[mapping.Name]mapping.Division{},
		placed: map[Subject]*mapping.Placement{}, bySubject: map[Subject]*Move{},
	}
	for _, r := range layout.Rules {
		p.rules[r.Name] = append(p.rules[r.Name], r.Target)
	}
	for _, targets := range p.rules {
		slices.Sort(targets)
	}
	for _, name := range layout.Homebound {
		p.rules[name] = []string{}
	}
	for _, d := range layout.Divisions {
		p.divisions[d.Name] = d
	}
	for _, placement := range layout.Placements {
		if placement.Abandoned {
			release(&placement)
		}
		p.placed[Subject{placement.Name, placement.Kind}] = &placement
	}
	return p
}

// release lets go of the rows of a table that home no longer knows. They become the target's own.
func release(p *mapping.Placement) {
	p.Distribution, p.Key = 0, ""
	for i, h := range p.Holders {
		if h.State == mapping.Kept {
			p.Holders[i].State = mapping.Released
		}
	}
}

// Named reports whether a rule names the object itself, rather than its schema.
func (p *Plan) Named(name mapping.Name) bool {
	_, divided := p.divisions[name]
	return divided || p.rules[name] != nil && name.Object != mapping.WholeSchema
}

// Wanted returns where the rules put the object with this name.
func (p *Plan) Wanted(name mapping.Name) Location {
	if d, ok := p.divisions[name]; ok {
		l := Location{Distribution: d.Distribution, Key: d.Key}
		for _, partition := range p.Layout.Distributions[d.Distribution].Partitions {
			l.Targets = append(l.Targets, partition.Target)
		}
		slices.Sort(l.Targets)
		l.Targets = slices.Compact(l.Targets)
		return l
	}
	if targets, named := p.rules[name]; len(targets) > 0 {
		return Location{Targets: targets}
	} else if named {
		return Location{}
	}
	return Location{Targets: p.rules[mapping.Name{Schema: name.Schema, Object: mapping.WholeSchema}]}
}

// Add returns the subject's move, and adds one that goes nowhere if it has none.
func (p *Plan) Add(s Subject) *Move {
	m := p.bySubject[s]
	if m == nil {
		m = &Move{Subject: s}
		if before := p.placed[s]; before != nil {
			m.Before = *before
		}
		p.Moves, p.bySubject[s] = append(p.Moves, m), m
	}
	return m
}

// Final returns where a subject is once the change has committed.
func (p *Plan) Final(s Subject) Location {
	if m := p.bySubject[s]; m != nil {
		return m.Outcome()
	}
	if placement := p.placed[s]; placement != nil {
		return locationOf(placement)
	}
	return Location{}
}

// Tables returns the moves of tables.
func (p *Plan) Tables() []*Move {
	return slices.DeleteFunc(slices.Clone(p.Moves), func(m *Move) bool { return m.Kind != mapping.Table })
}

// SequenceOwner returns where a sequence belongs: with its tables if they are all on one target alone, and else at home.
func (p *Plan) SequenceOwner(sequence *definition.Object) Location {
	var owner Location
	s := Sequence(sequence.Qualified())
	if target, ok := p.claims[sequence.ID]; ok {
		owner.Targets = []string{target}
	} else if at := p.Final(s); len(at.Targets) == 1 && slices.Equal(at.Targets, p.Wanted(s.Name).Targets) {
		owner = at // it came with its schema
	}
	for i, user := range sequence.Users {
		at := p.Final(Table(user.Table.Qualified()))
		if len(at.Targets) != 1 || i > 0 && at.Targets[0] != owner.Targets[0] {
			return Location{}
		}
		owner = Location{Targets: at.Targets, Unmapped: at.Unmapped && (i == 0 || owner.Unmapped)}
	}
	return owner
}

// MoveOf returns the subject's move, or nil.
func (p *Plan) MoveOf(s Subject) *Move { return p.bySubject[s] }

// Placement returns the subject's placement before the change, or nil.
func (p *Plan) Placement(s Subject) *mapping.Placement { return p.placed[s] }

// MapsSchema reports whether a rule covers a whole schema.
func (p *Plan) MapsSchema(schema string) bool {
	return p.rules[mapping.Name{Schema: schema, Object: mapping.WholeSchema}] != nil
}

// Serving returns the targets that serve an object by the plan's layout.
func (p *Plan) Serving(s Subject) []string {
	if placement := p.placed[s]; placement != nil {
		return placement.Targets(mapping.Current)
	}
	return nil
}

// InUse reports whether a target serves any object.
func (p *Plan) InUse(target string) bool {
	return slices.ContainsFunc(p.Layout.Placements, func(placed mapping.Placement) bool {
		return slices.Contains(placed.Targets(mapping.Current), target)
	})
}

// Governs reports whether a call that gave the name called decides the place of the object with this name.
func (p *Plan) Governs(called, name mapping.Name) bool {
	return called == name || called.Object == mapping.WholeSchema && called.Schema == name.Schema && !p.Named(name)
}
