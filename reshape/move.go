package reshape

import (
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/site"
)

// A move is a table's move in the plan, with the way that its rows take.
type move struct {
	*plan.Move
	// relocates is set if the rows are to follow the layout from where they are.
	relocates bool
	// routes gives, for each database that rows will leave or be copied from, those that get them.
	routes map[string][]string
	// refreshed and refreshedFrom name a copy that is to be filled anew, and the one to fill it from.
	refreshed, refreshedFrom string

	instances []*instance
	source    *instance // where the rows for the instances to fill are, unless at home
}

// An action is what a change does with a table on one target.
type action uint8

const (
	undecided action = iota
	stay             // it serves, and goes on serving
	adopt            // it starts to serve with the rows that it has
	fill             // it starts to serve once it has been created or emptied, and loaded
	leave            // it stops serving, or does not start again
)

// An instance is a table on one target: a copy, or a share of the rows.
type instance struct {
	move   *move
	site   *participant
	action action
	token  string
	found  *site.Contents // nil if the target lacks the table
	// authoritative is set if it has the rows that the layout last knew, as a current or a kept holder.
	authoritative bool
	fresh         bool // this transaction has created or truncated it
	// gains is set if it gets rows besides those that it has, and loses if it goes on serving with fewer.
	gains, loses bool
}

func (m *move) addInstance(s *participant, a action) {
	inst := &instance{move: m, site: s, action: a}
	m.instances, s.instances = append(m.instances, inst), append(s.instances, inst)
}

// inLayout reports whether the layout in force has rows of the table on the instance's target.
func (inst *instance) inLayout() bool {
	return slices.Contains(inst.move.From().Targets, inst.site.Name)
}

// changesRows reports whether a router that read the instance by the old layout would get a wrong answer after the change.
func (inst *instance) changesRows() bool { return inst.action == leave || inst.gains || inst.loses }

// placementOf returns the placement to record for a view, a sequence or a function.
func placementOf(m *plan.Move) mapping.Placement {
	p, state := mapping.Placement{Name: m.Name, Kind: m.Kind}, mapping.Current
	if m.To.Unmapped {
		state = mapping.Kept
	}
	for _, target := range m.To.Targets {
		p.Holders = append(p.Holders, mapping.Holder{Target: target, State: state})
	}
	return p
}

// placement returns the placement to record for a table.
func (m *move) placement() mapping.Placement {
	outcome := m.Outcome()
	p := mapping.Placement{Name: m.Name, Kind: m.Kind, Distribution: outcome.Distribution, Key: outcome.Key}
	for _, inst := range m.instances {
		if inst.action != leave {
			p.Holders = append(p.Holders, mapping.Holder{Target: inst.site.Name, State: mapping.Current, Token: inst.token})
		}
	}
	serving := p.Holders
	for _, h := range m.Before.Holders {
		if slices.ContainsFunc(serving, func(s mapping.Holder) bool { return s.Target == h.Target || s.Token == h.Token }) {
			continue
		}
		switch {
		case h.State != mapping.Current && h.State != mapping.Kept: // it had stopped serving before
		case m.relocates:
			h.State = mapping.Moved
		case serving == nil:
			h.State = mapping.Kept
		case m.keepsRows():
			h.State = mapping.Stale
		default:
			h.State = mapping.Released
		}
		p.Holders = append(p.Holders, h)
	}
	if serving == nil {
		p.Signature = m.Before.Signature
	}
	return p
}

// keepsRows reports whether the rows that a table had on its targets are among those that it will have.
func (m *move) keepsRows() bool {
	return slices.ContainsFunc(m.instances, func(inst *instance) bool {
		return inst.action != leave && inst.authoritative || inst.action == fill && m.source != nil && m.source.authoritative
	})
}
