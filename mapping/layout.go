package mapping

import (
	"fmt"

	"github.com/pgshunt/pgshunt/datum"
)

// A Layout is home's routing table, as shunt.layout returns it. Targets go by name.
// Rules and Divisions say what was asked for, and Placements what has been done about it.
type Layout struct {
	RouterID      string
	Enabled       bool
	Version       int64 // the last change that committed
	Targets       map[string]Database
	Rules         []Rule
	Divisions     []Division
	Distributions map[int]Scheme
	Placements    []Placement
	// Homebound holds what is to be at home whatever its schema's Rule says.
	Homebound []Name
	Strays    []Stray
	Shifts    []struct {
		Name
		Count int64
	}
}

// A Stray says that a target may have rows of a table which the layout does not put there.
// They have been copied to it by a change that has not taken effect, or from it by one that has.
type Stray struct {
	Name
	Target string `json:"target"`
	// LoadedBy is the transaction that wrote them, if no key tells them from the rest.
	LoadedBy string `json:"loadedBy,omitempty"`
	// Referred holds the tables that they refer to, directly or not.
	Referred []Name `json:"referred,omitempty"`
}

// WholeSchema is the object name by which a Rule covers a schema.
const WholeSchema = "*"

// A Rule is one call of add_mapping that is in force.
type Rule struct {
	Name
	Target string
}

// A Division is one call of distribute_table that is in force.
type Division struct {
	Name
	Distribution int
	Key          string
}

// A Scheme is a Distribution as it is stored.
type Scheme struct {
	Method     Method
	KeyType    uint32
	Partitions []struct {
		Partition
		Target string
	}
}

// A Kind is a kind of object that can be placed.
type Kind string

// The kinds. All overloads of a function or procedure are placed as one.
const (
	Table    Kind = "table"
	View     Kind = "view"
	Sequence Kind = "sequence"
	Function Kind = "function"
)

// A Placement says which targets have an object.
type Placement struct {
	Name
	Kind Kind `json:"kind"`
	// Distribution is zero unless the holders each have a share of the rows.
	// It stays when the mapping is removed, though the Scheme goes.
	Distribution int      `json:"distribution"`
	Key          string   `json:"key"`
	Signature    string   `json:"signature"`
	Holders      []Holder `json:"holders"`
	// Abandoned is set for an unmapped table whose twin was dropped, which leaves its name free at home.
	Abandoned bool `json:"abandoned"`
}

// A Holder is a target that has, or had, an object.
type Holder struct {
	Target string `json:"target"`
	State  State  `json:"state"`
	// Token is also stored beside a table on the target, and so recognises it under any target name.
	Token string `json:"token"`
}

// A State says what a holder's rows are good for.
type State string

// The states of a holder.
const (
	Current  State = "current"  // they serve statements
	Kept     State = "kept"     // the last mapping was removed, and they are the only rows
	Stale    State = "stale"    // they have missed writes
	Moved    State = "moved"    // they have been copied elsewhere, and are about to be deleted
	Released State = "released" // the table has gone on without them, and they are the target's own
)

// Targets returns the names of the holders in the given state.
func (p *Placement) Targets(state State) []string {
	var names []string
	for _, h := range p.Holders {
		if h.State == state {
			names = append(names, h.Target)
		}
	}
	return names
}

// Distribution builds the distribution with the given id.
func (l *Layout) Distribution(id int) (*Distribution, error) {
	scheme := l.Distributions[id]
	family, _ := datum.FamilyOf(scheme.KeyType)
	partitions := make([]Partition, len(scheme.Partitions))
	for i, p := range scheme.Partitions {
		partitions[i] = p.Partition
		partitions[i].Target = l.Targets[p.Target]
	}
	return NewDistribution(scheme.Method, family, partitions)
}

func (l *Layout) set(targets []string) Set {
	var s Set
	for _, name := range targets {
		s = s.Union(SetOf(l.Targets[name]))
	}
	return s
}

// StrayTargets returns a snapshot's Strays.
func (l *Layout) StrayTargets(relations map[Name]*Relation) map[Name]Set {
	strays := map[Name]Set{}
	for _, stray := range l.Strays {
		db := l.Targets[stray.Target]
		for i, name := range append([]Name{stray.Name}, stray.Referred...) {
			// The table itself matters if it is distributed, and one that it refers to if it is whole.
			if r := relations[name]; r != nil && r.Targets().Has(db) && (i == 0) == (r.Distribution != nil) {
				strays[name] = strays[name].Union(SetOf(db))
			}
		}
	}
	return strays
}

// ShiftCounts returns a snapshot's Shifts.
func (l *Layout) ShiftCounts() map[Name]int64 {
	shifts := make(map[Name]int64, len(l.Shifts))
	for _, shift := range l.Shifts {
		shifts[shift.Name] = shift.Count
	}
	return shifts
}

// Relations returns what a snapshot of the layout has under that name.
func (l *Layout) Relations() (map[Name]*Relation, error) {
	relations, _, err := l.Resolve()
	return relations, err
}

// Resolve returns a snapshot's Relations and Functions.
func (l *Layout) Resolve() (map[Name]*Relation, map[Name]Set, error) {
	distributions := make(map[int]*Distribution, len(l.Distributions))
	for id := range l.Distributions {
		d, err := l.Distribution(id)
		if err != nil {
			return nil, nil, fmt.Errorf("read the layout: %w", err)
		}
		distributions[id] = d
	}
	relations, functions := make(map[Name]*Relation, len(l.Placements)), map[Name]Set{}
	for _, p := range l.Placements {
		current := l.set(p.Targets(Current))
		r := &Relation{Name: p.Name, Signature: p.Signature}
		switch {
		case p.Kind == Function:
			functions[p.Name] = current
			continue
		case current.Empty() && (p.Kind != Table || p.Abandoned):
			continue
		case !current.Empty() && p.Distribution != 0:
			r.Distribution, r.Key = distributions[p.Distribution], p.Key
		default:
			r.Copies = current
		}
		relations[p.Name] = r
	}
	return relations, functions, nil
}
