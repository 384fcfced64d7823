package planner

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Table is one occurrence of a table in a statement.
type Table struct {
	Name   mapping.Name
	Source *parser.Source
	// Relation is nil for a table at home. Distribution and Key repeat its fields.
	Relation     *mapping.Relation
	Distribution *mapping.Distribution
	Key          string
	// Candidates holds the databases that may serve it, or of a distributed table may serve part of it.
	Candidates mapping.Set
	// Rows says which rows of a distributed table matter. It is nil if all do.
	Rows Condition
	// Reason says why it is read where it is.
	Reason string

	layout   *mapping.Snapshot
	refusing mapping.Set // the targets of a distributed table that do not accept its schema
	// newRows holds where each row of VALUES goes, if the statement gives the key. An element is nil if that is not known.
	newRows []Condition
}

// Needed returns the targets that hold the rows of a distributed table that matter with these keys.
func (t *Table) Needed(keys Keys) mapping.Set {
	if t.Rows == nil {
		return t.Distribution.Targets
	}
	return t.Rows.targets(t.Distribution, keys)
}

func (t *Table) checkAccepted(dbs mapping.Set) error {
	if refusing := dbs.Intersect(t.refusing); !refusing.Empty() {
		return errNotServing(t.layout, t.Name.Schema, refusing.Nth(0))
	}
	return nil
}

// copied reports whether t is whole on several targets.
func (t *Table) copied() bool { return t.Relation != nil && t.Relation.Copies.Len() > 1 }

// writtenCopies reports whether t is a copied table that the statement changes.
func (t *Table) writtenCopies() bool { return t.copied() && t.Source.IsTarget() }

func (t *Table) distributed() bool { return t.Distribution != nil }

func (t *Table) locked() bool { return t.Source.Lock != nil }

// key returns the column that divides a distributed table's rows. Round robin has none.
func (t *Table) key() (parser.Column, bool) {
	i := slices.IndexFunc(t.Source.Table.Columns, func(c catalog.Column) bool { return c.Name == t.Key })
	return parser.Column{Source: t.Source, Index: i}, i >= 0
}

// locateTable finds the databases that may serve one occurrence of a table.
func locateTable(layout *mapping.Snapshot, source *parser.Source) (*Table, error) {
	name := source.Table.Name
	t := &Table{Name: name, Source: source, Relation: Placed(layout, name), Candidates: atHome, layout: layout}
	if t.Relation == nil {
		return t, nil
	}
	holders, err := Holders(layout, t.Relation, source.Table)
	if err != nil {
		return nil, err
	}
	t.Distribution, t.Key = t.Relation.Distribution, t.Relation.Key
	accepting, copies := layout.Accepting[name.Schema], t.Relation.Copies
	switch {
	case t.Distribution != nil: // a target that seems down is still tried if its rows are needed
		t.Candidates = t.Distribution.Targets.Intersect(accepting)
		t.refusing = t.Distribution.Targets.Minus(accepting)
	case t.writtenCopies():
		t.Candidates, t.refusing = copies, copies.Minus(accepting)
	case source.Lock != nil: // all who lock a row must meet on one copy
		t.Candidates = mapping.SetOf(copies.Intersect(accepting).Nth(0))
	default:
		t.Candidates = holders
	}
	return t, nil
}

// Holders returns the targets that may serve a placed relation. It fails if the twin's definition is no longer theirs.
func Holders(layout *mapping.Snapshot, placed *mapping.Relation, twin *catalog.Relation) (mapping.Set, error) {
	if placed.Signature != "" && placed.Signature != twin.Signature {
		return mapping.Set{}, sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
			fmt.Sprintf("the definition of %s was changed at home alone", placed.Name),
			"Undo that change, or make it on the table's targets too, and repeat the call that placed the table.")
	}
	return usable(layout, placed.Name.Schema, placed.Targets())
}

// errNotServing explains a target that is not known to accept a schema. One that is down may never have been asked.
func errNotServing(layout *mapping.Snapshot, schema string, db mapping.Database) error {
	if !layout.Up.Has(db) {
		return mapping.ErrUnreachable(layout.DatabaseName(db), nil)
	}
	return layout.ErrNotAccepted(schema, db)
}

// usable returns the targets that accept a schema and are up. If all seem down, they are worth another try.
func usable(layout *mapping.Snapshot, schema string, targets mapping.Set) (mapping.Set, error) {
	accepting := targets.Intersect(layout.Accepting[schema])
	if accepting.Empty() {
		return accepting, errNotServing(layout, schema, targets.Prefer(layout.Up).Nth(0))
	}
	return accepting.Prefer(layout.Up), nil
}

// Placed returns where a relation's contents are, or nil if statements on it run at home.
func Placed(layout *mapping.Snapshot, name mapping.Name) *mapping.Relation {
	if r := layout.Relations[name]; r != nil && layout.Enabled && !r.Targets().Empty() {
		return r
	}
	return nil
}

// Expands reports whether a view must be replaced by its query: it is at home, and what it reads or calls is not.
func Expands(layout *mapping.Snapshot, view *catalog.Relation) bool {
	placed := func(name mapping.Name) bool { return Placed(layout, name) != nil || !layout.Functions[name].Empty() }
	return Placed(layout, view.Name) == nil && (view.View.CallsProxy || layout.Enabled && slices.ContainsFunc(view.View.Uses, placed))
}
