// Package definition reads the definitions of objects in one database and recreates them in another.
//
// PostgreSQL writes the SQL, under fixed settings, so two definitions agree when their texts do, but for wording.
// The package knows nothing of the layout, and moves no rows.
package definition

import (
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition/body"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// A Kind is a space of names.
type Kind string

// The kinds. A schema's ID has only Schema, and an extension's only Name.
const (
	Schema    Kind = "schema"
	Extension Kind = "extension"
	Type      Kind = "type"
	Function  Kind = "function"
	Relation  Kind = "relation"
)

// An ID names the same object in any database.
type ID struct {
	Kind   Kind   `json:"kind"`
	Schema string `json:"schema"`
	Name   string `json:"name"`
	Args   string `json:"args"` // a function's argument types
}

// RelationID returns the ID of a table, view or sequence.
func RelationID(name mapping.Name) ID {
	return ID{Kind: Relation, Schema: name.Schema, Name: name.Object}
}

// Qualified returns the name by which the layout knows the object.
func (id ID) Qualified() mapping.Name { return mapping.Name{Schema: id.Schema, Object: id.Name} }

// SQL returns the quoted name.
func (id ID) SQL() string { return quote.Ident(id.Schema, id.Name) }

func (id ID) String() string {
	switch id.Kind {
	case Schema, Extension:
		return id.Schema + id.Name
	case Function:
		return id.Qualified().String() + "(" + id.Args + ")"
	default:
		return id.Qualified().String()
	}
}

// The forms of a relation that can be placed. Any other Form is only for messages.
const (
	Table    = "table"
	View     = "view"
	Sequence = "sequence"
)

// An Object is a definition, as shunt.describe gives it.
type Object struct {
	ID
	Form   string
	Owner  string
	Target string // how ALTER names it
	Create string // without its parts, other than columns; empty if it cannot be recreated
	Shape  string // what must agree, other than its parts
	Needs  []ID   // what must exist before Create runs
	Parts  []Part
	Copied bool // a function or view that a router made, and so may replace

	// Tables and views.
	Signature string
	Guards    int
	Stored    []string // the columns that are not generated
	Sequences []ID     // those that its columns own
	Updatable bool
	StandIn   string // creates a view with the same columns, and lacks only a WHERE clause

	// Tables that belong to a family.
	Parents                []ID
	Children               []mapping.Name
	Partitioned, Partition bool

	// Sequences.
	Table  ID     // the one whose column owns it
	Attach string // makes that so
	Users  []User
	Range  string // the options that decide its values
	Reset  string // gives an existing one all its options, and restarts it

	// Functions.
	Language, Source, Path string
	Trigger, Definer       bool
	Portable               bool // it is IMMUTABLE and PARALLEL SAFE, and so runs on any target that has it
	Body                   body.Uses
	Touches                []Touch // what the names in Body may mean
}

func (o *Object) String() string { return o.Form + " " + o.ID.String() }

// Persistence returns LOGGED or UNLOGGED for a table that has rows of its own, and otherwise "".
func (o *Object) Persistence() string {
	switch {
	case o.Form != Table || o.Partitioned:
		return ""
	case strings.HasPrefix(o.Create, "CREATE UNLOGGED "):
		return "UNLOGGED"
	}
	return "LOGGED"
}

// A User is a column that takes values from a sequence.
type User struct {
	Table   ID
	Column  string
	Integer bool
}

// A Touch is a use of an object by a function's body.
type Touch struct {
	ID
	Writes bool
}

// A PartKind is a kind of part, as it reads in a sentence.
type PartKind string

// The kinds of parts that are treated apart from the rest.
const (
	Column          PartKind = "column"
	Constraint      PartKind = "constraint"
	ForeignKey      PartKind = "foreign key"
	Index           PartKind = "index"
	UniqueIndex     PartKind = "unique index"
	ReplicaIdentity PartKind = "replica identity"
	Trigger         PartKind = "trigger"
	Rule            PartKind = "rule"
	Policy          PartKind = "policy"
	RowSecurity     PartKind = "row security"
	Grant           PartKind = "grant"
)

// A Part is a piece of an object's definition.
type Part struct {
	Kind       PartKind
	Name       string
	Definition string
	Removal    string
	Completion string // makes a constraint of its index, or validates it
	Roles      []string
	Rank       int // parts are added in this order, across tables
	Needs      []ID

	PerStatement bool // a trigger that fires for, or sees, a whole statement
	Before       bool
}

func (p Part) String() string { return string(p.Kind) + " " + quote.Ident(p.Name) }

// Equal reports whether two parts are defined alike.
func (p Part) Equal(q Part) bool {
	return p.Definition == q.Definition || p.Kind == q.Kind && p.Name == q.Name && sameSQL(p.script(), q.script())
}

// script returns the definition as whole statements.
func (p Part) script() string {
	if p.Kind == Column {
		return "ALTER TABLE t ADD " + p.Definition
	}
	return p.Definition
}

// Binding reports whether a database without the part could give other answers, for a reason other than its rights.
func (p Part) Binding() bool { return p.Kind != Index && p.Kind != Grant && p.Kind != ReplicaIdentity }

// sameShape takes a guarded view at home to stand for any.
func (o *Object) sameShape(want *Object) bool {
	guarded := want.Form == View && want.Guards > 0
	return o.Form == want.Form && (o.Shape == want.Shape || guarded || want.Create != "" && sameSQL(o.Create, want.Create))
}

// PartsOf returns the parts of the given kinds.
func (o *Object) PartsOf(kinds ...PartKind) []Part {
	return slices.DeleteFunc(slices.Clone(o.Parts), func(p Part) bool { return !slices.Contains(kinds, p.Kind) })
}

// Lacks returns the parts of other that o does not have.
func (o *Object) Lacks(other *Object) []Part {
	return slices.DeleteFunc(slices.Clone(other.Parts), func(p Part) bool { return slices.ContainsFunc(o.Parts, p.Equal) })
}

// Roles returns the roles that the definition names, some more than once.
func (o *Object) Roles() []string {
	var roles []string
	if o.Owner != "" {
		roles = append(roles, o.Owner)
	}
	for _, p := range o.Parts {
		roles = append(roles, p.Roles...)
	}
	return roles
}

// Uses returns all that the object refers to, whether it must exist first or not.
func (o *Object) Uses() []ID {
	ids := slices.Concat(o.Needs, o.Sequences)
	for _, p := range o.Parts {
		ids = append(ids, p.Needs...)
	}
	for _, t := range o.Touches {
		ids = append(ids, t.ID)
	}
	return ids
}
