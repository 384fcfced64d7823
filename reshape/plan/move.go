package plan

import (
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/mapping"
)

// A Subject is something that has a placement.
type Subject struct {
	mapping.Name
	Kind mapping.Kind
}

// SubjectOf returns false for an object that is never placed.
func SubjectOf(o *definition.Object) (Subject, bool) {
	switch {
	case o.Kind == definition.Function:
		return Function(o.Qualified()), true
	case o.Form == definition.Table, o.Form == definition.View, o.Form == definition.Sequence:
		return Subject{o.Qualified(), mapping.Kind(o.Form)}, true
	}
	return Subject{}, false
}

// Table returns the subject of the table with this name.
func Table(name mapping.Name) Subject { return Subject{name, mapping.Table} }

// Sequence returns the subject of the sequence with this name.
func Sequence(name mapping.Name) Subject { return Subject{name, mapping.Sequence} }

// Function returns the subject of all the functions and procedures with this name.
func Function(name mapping.Name) Subject { return Subject{name, mapping.Function} }

// A Move takes one subject from its placement to where the rules want it, which may be where it is.
type Move struct {
	Subject
	Before  mapping.Placement
	To      Location             // no targets if no rule covers it
	Objects []*definition.Object // home's definitions: a function's overloads, or else at most one

	// Homeward is set for a table whose rows return home. Otherwise one that loses its mapping keeps them on its targets.
	Homeward bool
	// RowsAtHome is what LookAtHome found last.
	RowsAtHome bool

	// optional is set for a view or function that only its schema's rule covers. It stays at home if it cannot run on the targets.
	optional bool
	adopted  bool // home's definition has just been made from a target's
}

// ID identifies the relation that moves.
func (m *Move) ID() definition.ID { return definition.RelationID(m.Name) }

// Definition returns home's definition of the relation, which must exist.
func (m *Move) Definition() *definition.Object { return m.Objects[0] }

// From returns where the subject is before the move.
func (m *Move) From() Location { return locationOf(&m.Before) }

// IsNew reports whether no target serves the subject before the move.
func (m *Move) IsNew() bool { return m.Before.Targets(mapping.Current) == nil }

// bothGuards is the count of a twin that is guarded against reads and writes.
const bothGuards = 2

// LeavesHome reports whether a table is placed while its twin lacks its guards, and so may be in use at home.
func (m *Move) LeavesHome() bool { return m.To.Targets != nil && m.Definition().Guards < bothGuards }

// Outcome is where the subject is once the move is done.
func (m *Move) Outcome() Location {
	if m.To.Targets != nil || m.Kind != mapping.Table || m.Homeward {
		return m.To
	}
	l := m.From()
	l.Unmapped = l.Targets != nil
	return l
}
