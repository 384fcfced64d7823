package reshape

import (
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
)

// A subject is something that has a placement.
type subject struct {
	mapping.Name
	kind mapping.Kind
}

// subjectOf returns false for an object that is never placed.
func subjectOf(o *definition.Object) (subject, bool) {
	switch {
	case o.Kind == definition.Function:
		return subject{o.Qualified(), mapping.Function}, true
	case o.Form == definition.Table, o.Form == definition.View, o.Form == definition.Sequence:
		return subject{o.Qualified(), mapping.Kind(o.Form)}, true
	}
	return subject{}, false
}

// A location is where an object is. The zero value is home.
type location struct {
	targets      []string // sorted
	distribution int      // zero if each target has the whole
	key          string
	unmapped     bool // the targets keep the rows, and serve nothing
}

// covers reports whether the whole object serves on each of the targets.
func (l location) covers(targets []string) bool {
	return !l.unmapped && l.distribution == 0 && !slices.ContainsFunc(targets, func(t string) bool { return !slices.Contains(l.targets, t) })
}

func (l location) equal(m location) bool {
	return slices.Equal(l.targets, m.targets) && l.distribution == m.distribution && l.key == m.key && l.unmapped == m.unmapped
}

func (l location) String() string {
	list := strings.Join(l.targets, ", ")
	switch {
	case l.unmapped:
		return "unmapped, with its rows on " + list
	case l.targets == nil:
		return "at home"
	case l.distribution != 0 && l.key == "":
		return "distributed by round robin over " + list
	case l.distribution != 0:
		return "distributed by " + l.key + " over " + list
	}
	return "on " + list
}

func locationOf(p *mapping.Placement) location {
	l := location{targets: p.Targets(mapping.Current), distribution: p.Distribution, key: p.Key}
	if l.targets == nil {
		l.targets = p.Targets(mapping.Kept)
		l.unmapped = l.targets != nil
	}
	slices.Sort(l.targets)
	return l
}

// A move takes one subject from its placement to where the rules want it, which may be where it is.
type move struct {
	subject
	before  mapping.Placement
	to      location             // no targets if no rule covers it
	objects []*definition.Object // home's definitions: a function's overloads, or else at most one
	// optional is set for a view or function that only its schema's rule covers. It stays at home if it cannot run on the targets.
	optional bool
	adopted  bool // home's definition has just been made from a target's

	// Tables only.
	rowsAtHome bool
	// relocates is set if the rows are to follow the layout from where they are, and homeward if that takes them home.
	relocates, homeward bool
	// routes gives, for each database that rows will leave or be copied from, those that get them.
	routes map[string][]string
	// refreshed and refreshedFrom name a copy that is to be filled anew, and the one to fill it from.
	refreshed, refreshedFrom string
	recolumned               bool // DDL has changed its columns
	rekeyed                  bool // and converted its distribution key
	replicas                 []*replica
	source                   *replica // where the rows for the replicas to fill are, unless at home
}

func (m *move) id() definition.ID          { return definition.RelationID(m.Name) }
func (m *move) object() *definition.Object { return m.objects[0] }

// leavesHome reports whether a table is placed while its twin lacks its guards, and so may be in use at home.
func (m *move) leavesHome() bool { return m.to.targets != nil && m.object().Guards < bothGuards }

// outcome is where the subject is once the move is done.
func (m *move) outcome() location {
	if m.to.targets != nil || m.kind != mapping.Table || m.homeward {
		return m.to
	}
	l := locationOf(&m.before)
	l.unmapped = l.targets != nil
	return l
}

// after is the placement to record.
func (m *move) after() mapping.Placement {
	outcome := m.outcome()
	p := mapping.Placement{Name: m.Name, Kind: m.kind, Distribution: outcome.distribution, Key: outcome.key}
	if m.kind != mapping.Table {
		state := mapping.Current
		if outcome.unmapped {
			state = mapping.Kept
		}
		for _, target := range outcome.targets {
			p.Holders = append(p.Holders, mapping.Holder{Target: target, State: state})
		}
		return p
	}

	for _, r := range m.replicas {
		if r.role != leave {
			p.Holders = append(p.Holders, mapping.Holder{Target: r.site.Name, State: mapping.Current, Token: r.token})
		}
	}
	serving := p.Holders
	for _, h := range m.before.Holders {
		switch {
		case slices.ContainsFunc(serving, func(s mapping.Holder) bool { return s.Target == h.Target || s.Token == h.Token }):
			continue
		case m.relocates && (h.State == mapping.Current || h.State == mapping.Kept):
			h.State = mapping.Moved
		case h.State == mapping.Current && serving == nil:
			h.State = mapping.Kept
		case h.State != mapping.Current && h.State != mapping.Kept, serving == nil:
		case m.continues():
			h.State = mapping.Stale
		default:
			h.State = mapping.Released
		}
		p.Holders = append(p.Holders, h)
	}
	if serving == nil {
		p.Signature = m.before.Signature
	}
	return p
}

// continues reports whether the rows that a table had on its targets are among those that it will have.
func (m *move) continues() bool {
	return slices.ContainsFunc(m.replicas, func(r *replica) bool {
		return r.role != leave && r.authoritative || r.role == fill && m.source != nil && m.source.authoritative
	})
}

// A plan is the layout as the calls have left its rules, and the moves that make the placements follow.
type plan struct {
	layout    *mapping.Layout
	rules     map[mapping.Name][]string
	divisions map[mapping.Name]mapping.Division
	placed    map[subject]*mapping.Placement
	moves     []*move
	bySubject map[subject]*move
	// claims gives the target whose code uses a sequence that no table uses.
	claims map[definition.ID]string
	// recoded is set if DDL has changed a function, which any code on a target may call.
	recoded bool
}

func newPlan(layout *mapping.Layout) *plan {
	p := &plan{
		layout: layout, rules: map[mapping.Name][]string{}, divisions: map[mapping.Name]mapping.Division{},
		placed: map[subject]*mapping.Placement{}, bySubject: map[subject]*move{},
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
		p.placed[subject{placement.Name, placement.Kind}] = &placement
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

// named reports whether a rule names the object itself, rather than its schema.
func (p *plan) named(name mapping.Name) bool {
	_, divided := p.divisions[name]
	return divided || p.rules[name] != nil && name.Object != mapping.WholeSchema
}

// wanted returns where the rules put the object with this name.
func (p *plan) wanted(name mapping.Name) location {
	if d, ok := p.divisions[name]; ok {
		l := location{distribution: d.Distribution, key: d.Key}
		for _, partition := range p.layout.Distributions[d.Distribution].Partitions {
			l.targets = append(l.targets, partition.Target)
		}
		slices.Sort(l.targets)
		l.targets = slices.Compact(l.targets)
		return l
	}
	if targets, named := p.rules[name]; len(targets) > 0 {
		return location{targets: targets}
	} else if named {
		return location{}
	}
	return location{targets: p.rules[mapping.Name{Schema: name.Schema, Object: mapping.WholeSchema}]}
}

// move returns the subject's move, and adds one that goes nowhere if it has none.
func (p *plan) move(s subject) *move {
	m := p.bySubject[s]
	if m == nil {
		m = &move{subject: s}
		if before := p.placed[s]; before != nil {
			m.before = *before
		}
		p.moves, p.bySubject[s] = append(p.moves, m), m
	}
	return m
}

// final returns where a subject is once the change has committed.
func (p *plan) final(s subject) location {
	if m := p.bySubject[s]; m != nil {
		return m.outcome()
	}
	if placement := p.placed[s]; placement != nil {
		return locationOf(placement)
	}
	return location{}
}

func (p *plan) tables() []*move {
	return slices.DeleteFunc(slices.Clone(p.moves), func(m *move) bool { return m.kind != mapping.Table })
}

// sequenceOwner returns where a sequence belongs: with its tables if they are all on one target alone, and else at home.
func (p *plan) sequenceOwner(sequence *definition.Object) location {
	var owner location
	if target, ok := p.claims[sequence.ID]; ok {
		owner.targets = []string{target}
	} else if at := p.final(subject{sequence.Qualified(), mapping.Sequence}); len(at.targets) == 1 && slices.Equal(at.targets, p.wanted(sequence.Qualified()).targets) {
		owner = at // it came with its schema
	}
	for i, user := range sequence.Users {
		at := p.final(subject{user.Table.Qualified(), mapping.Table})
		if len(at.targets) != 1 || i > 0 && at.targets[0] != owner.targets[0] {
			return location{}
		}
		owner = location{targets: at.targets, unmapped: at.unmapped && (i == 0 || owner.unmapped)}
	}
	return owner
}
