package planner

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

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

// writtenCopies reports whether t is a copied table that the statement changes.
func (t *Table) writtenCopies() bool {
	return t.Relation != nil && t.Relation.Copies.Len() > 1 && t.Source == t.Source.Query.Target
}

// key returns the column that divides a distributed table's rows. Round robin has none.
func (t *Table) key() (parser.Column, bool) {
	i := slices.IndexFunc(t.Source.Table.Columns, func(c catalog.Column) bool { return c.Name == t.Key })
	return parser.Column{Source: t.Source, Index: i}, i >= 0
}

func (p *planner) locateTables() error {
	for _, source := range p.Statement.Tables {
		t := &Table{Name: source.Table.Name, Source: source, Candidates: atHome, layout: p.Layout}
		p.tables[source], p.plan.Tables = t, append(p.plan.Tables, t)
		if t.Relation = Placed(p.Layout, t.Name); t.Relation == nil {
			continue
		}
		t.Distribution, t.Key = t.Relation.Distribution, t.Relation.Key
		var err error
		if t.Candidates, err = Holders(p.Layout, t.Relation, source.Table); err != nil {
			return err
		}
		switch {
		case t.Distribution != nil:
			// A target that seems down is still tried if its rows are needed.
			t.Candidates = t.Distribution.Targets.Intersect(p.Layout.Accepting[t.Name.Schema])
			t.refusing = t.Distribution.Targets.Minus(t.Candidates)
		case t.writtenCopies():
			t.Candidates, t.refusing = t.Relation.Copies, t.Relation.Copies.Minus(p.Layout.Accepting[t.Name.Schema])
			p.lockCopies(t)
		case source.Lock != nil: // all who lock a row must meet on one copy
			t.Candidates = mapping.SetOf(t.Relation.Copies.Intersect(p.Layout.Accepting[t.Name.Schema]).Nth(0))
			// One who locks a row and then changes it must not wait for a writer who waits for that row.
			if t.Relation.Copies.Len() > 1 && source.Lock.WaitPolicy == pg.LockWaitPolicy_LockWaitBlock {
				p.lockCopies(t)
			}
		}
	}
	return nil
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

// narrow keeps, of the databases that could serve some whole tables, those that hold most of their siblings:
// first at their own level, then at each enclosing level, and then anywhere in the statement.
func (p *planner) narrow(choice mapping.Set, tables []*Table) (mapping.Set, string) {
	first := tables[0]
	switch {
	case first.Relation == nil:
		return choice, "not mapped"
	case len(tables) == 1 && first.Relation.Copies.Len() == 1:
		return choice, "its only mapping"
	case len(tables) == 1 && first.Source.Lock != nil:
		return choice, "its first copy takes the row locks"
	case len(tables) == 1 && first.Candidates.Len() == 1:
		return choice, "its only copy that accepts it and is up"
	}
	var reason string
	keep := func(where string, near func(*Table) bool) {
		narrowed, sibling := p.besideMost(choice, func(t *Table) bool { return near(t) && !slices.Contains(tables, t) })
		if sibling != nil && (reason == "" || narrowed != choice) {
			reason = fmt.Sprintf("beside %s %s", sibling.Name, where)
		}
		choice = narrowed
	}
	where := "at the same query level"
	for level := first.Source.Query; level != nil && choice.Len() > 1; level = level.Parent {
		keep(where, func(t *Table) bool { return t.Source.Query == level })
		where = "at an enclosing query level"
	}
	if choice.Len() > 1 {
		keep("elsewhere in the statement", func(*Table) bool { return true })
	}
	switch {
	case reason != "":
	case choice.Len() == 1:
		reason = "the only database that holds these tables together"
	default:
		reason = "any copy serves: one already in the transaction, or else one at random"
	}
	return choice, reason
}

// besideMost returns those of choice that hold most of the tables that are near, and the one that narrows most.
func (p *planner) besideMost(choice mapping.Set, near func(*Table) bool) (best mapping.Set, sibling *Table) {
	held, most := map[mapping.Database]int{}, 0
	for _, t := range p.plan.Tables {
		if near(t) {
			for db := range t.Candidates.Intersect(choice).All() {
				held[db]++
				most = max(most, held[db])
			}
		}
	}
	for db := range choice.All() {
		if held[db] == most {
			best = best.Union(mapping.SetOf(db))
		}
	}
	for _, t := range p.plan.Tables {
		if near(t) && !t.Candidates.Intersect(best).Empty() && (sibling == nil || t.Candidates.Len() < sibling.Candidates.Len()) {
			sibling = t
		}
	}
	return best, sibling
}

// systemColumn returns the name of the system column that ref is, or "".
func systemColumn(ref *parser.Ref) string {
	if ref.Kind != parser.SystemOf {
		return ""
	}
	_, name := parser.SplitName(ref.Node.GetColumnRef().Fields)
	return name
}
