// Package mapping describes the layout: which databases hold each table, and which schemas each target accepts.
//
// It does no I/O. Package installer creates the tables that store the layout, and package watch reads them into snapshots.
// A snapshot is immutable and can be stale, so the databases enforce the layout too:
// twins at home refuse to be read or written, and targets refuse a router whose Version is too old.
package mapping

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// VersionSetting is the setting in which a client's connection to a database states its snapshot's Version.
const VersionSetting = "shunt.layout_version"

// A Name is a schema-qualified name, unquoted.
type Name struct {
	Schema string `json:"schema"`
	Object string `json:"object"`
}

func (n Name) String() string { return n.Schema + "." + n.Object }

// A Snapshot is what a router knows of the layout at one moment. It is never modified.
type Snapshot struct {
	// Generation grows with whatever could change a plan: the layout, acceptance,
	// a target going down or up, and definitions or privileges. It is local to one Watcher.
	Generation uint64
	// Defined is the last Generation that came of anything but a target going down or up.
	Defined uint64
	// Version is the layout's version, which all routers of one home share.
	Version int64
	// Committed is the version of the last change that took effect. Version is above it after one that failed.
	Committed int64
	RouterID  string
	// Enabled is false when everything runs at home.
	Enabled bool

	Targets map[Database]*Target
	// Up holds the targets that answered when last tried.
	Up Set
	// Accepting gives, by schema, the targets that accept this router's statements for it.
	Accepting map[string]Set

	// Relations holds the tables, views and sequences whose contents are not at home.
	Relations map[Name]*Relation
	// Functions gives the targets of each mapped function or procedure, all overloads alike.
	Functions map[Name]Set
	// Objects gives the targets that have a user-defined function, operator, type or
	// collation, by its identity in the view shunt.objects.
	Objects map[string]Set
	// Strays gives the targets on which a distributed table may have rows that belong elsewhere,
	// and those on which such rows may refer to a whole table's. It is empty but for a moment after a move.
	Strays map[Name]Set
	// Shifts gives a number for a table that changes whenever its rows change places.
	Shifts map[Name]int64
	// WrongFormat gives the error for each target whose shunt schema has a format that this router cannot use.
	WrongFormat map[Database]error
}

// Accepts reports whether a target accepts this router's statements for any schema.
func (s *Snapshot) Accepts(db Database) bool {
	for _, targets := range s.Accepting {
		if targets.Has(db) {
			return true
		}
	}
	return false
}

// Following returns the snapshot as a transaction sees it whose DDL has left this layout,
// and on some targets the objects with these identities.
func (s *Snapshot) Following(layout *Layout, objects map[Database][]string) (*Snapshot, error) {
	next := *s
	next.Version, next.Committed = max(s.Version, layout.Version), layout.Version
	next.Objects = make(map[string]Set, len(s.Objects))
	replaced := SetOf(slices.Collect(maps.Keys(objects))...)
	for identity, targets := range s.Objects {
		next.Objects[identity] = targets.Minus(replaced)
	}
	for db, identities := range objects {
		for _, identity := range identities {
			next.Objects[identity] = next.Objects[identity].Union(SetOf(db))
		}
	}
	var err error
	next.Relations, next.Functions, err = layout.Resolve()
	return &next, err
}

// WithDefinitionsOf returns the snapshot with what Following has changed in another.
func (s *Snapshot) WithDefinitionsOf(own *Snapshot) *Snapshot {
	next := *s
	next.Version, next.Committed = max(s.Version, own.Version), own.Committed
	next.Relations, next.Functions, next.Objects = own.Relations, own.Functions, own.Objects
	return &next
}

// A Target is a database that holds mapped tables.
type Target struct {
	Name string
	// Config is the housekeeping login. The pointer stays the same while the conninfo does.
	Config *pgconn.Config
}

// A Relation says where the contents of a table, view or sequence are.
// With neither Copies nor a Distribution, its mapping was removed and its rows cannot be reached.
type Relation struct {
	Name Name
	// Copies holds the targets that each have the whole of it.
	Copies Set
	// Distribution is nil unless its rows are divided. Co-located tables share the pointer.
	Distribution *Distribution
	// Key is the column that divides the rows. It is empty under round robin.
	Key string
	// Signature is what shunt.signature gave for the twin when it was placed.
	// A twin that gives another was altered behind the router's back.
	Signature string
}

// Targets returns the targets that hold any of r's rows.
func (r *Relation) Targets() Set {
	if r.Distribution != nil {
		return r.Distribution.Targets
	}
	return r.Copies
}

// TargetNamed returns the number of the target with this name, if there is one.
func (s *Snapshot) TargetNamed(name string) (Database, bool) {
	for db, t := range s.Targets {
		if t.Name == name {
			return db, true
		}
	}
	return Home, false
}

// TargetConfig returns the housekeeping login of the target with this name, or nil if there is none.
func (s *Snapshot) TargetConfig(name string) *pgconn.Config {
	if db, ok := s.TargetNamed(name); ok {
		return s.Targets[db].Config
	}
	return nil
}

// DatabaseName returns the name that plans and errors use for db.
func (s *Snapshot) DatabaseName(db Database) string {
	if db == Home {
		return HomeName
	}
	return s.Targets[db].Name
}
