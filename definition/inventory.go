package definition

import (
	"context"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// An Entry is an object as shunt.inventory lists it: enough to tell later whether it has changed, and what it was called.
type Entry struct {
	ID
	Catalog, OID uint32
	Keyword      string // how ALTER and DROP name its kind
	Ref          string `json:"sql"` // and how they name it
	Version      string
	Rights       string // changes with its owner and grants
	Identity     string // of a function, type or collation
	Members      []Member
	Users        []mapping.Name // of a sequence
	Joins        bool           // a table at home that descends from a placed one
}

// A Member is a named part of an object. Its Kind and Number outlast a rename.
type Member struct {
	Kind      MemberKind
	Number    uint32
	Name      string
	Version   string
	Inherited bool // it is renamed with its parent's
}

// A MemberKind is the keyword for a kind of member.
type MemberKind string

// The kinds of members that are treated apart from the rest.
const (
	ColumnMember     MemberKind = "COLUMN"
	ParametersMember MemberKind = "PARAMETERS" // of a sequence
)

// An Inventory lists the objects at home that a target may have too.
type Inventory []*Entry

// TakeInventory lists them now. Those of an earlier inventory stay in it for as long as they exist.
// Unless question is nil, the only other relations that it lists are those around the names in that.
func TakeInventory(ctx context.Context, home *link.Link, earlier Inventory, question *ddl.Question) (Inventory, error) {
	return link.Value[Inventory](ctx, home,
		"SELECT shunt.inventory(ARRAY(SELECT jsonb_array_elements_text($1)::oid), shunt.surroundings(nullif($2::jsonb, 'null')))",
		earlier.oids(), query.JSON(question))
}

func (now Inventory) oids() string {
	oids := make([]uint32, len(now))
	for i, e := range now {
		oids[i] = e.OID
	}
	return query.JSON(oids)
}

// Reworded returns the OIDs of its placed relations whose definitions no longer read as recorded.
func (now Inventory) Reworded(ctx context.Context, home *link.Link) ([]uint32, error) {
	return link.Value[[]uint32](ctx, home, "SELECT shunt.reworded(ARRAY(SELECT jsonb_array_elements_text($1)::oid))", now.oids())
}

// A Change is what became of one object. Before is nil if it is new, and After if it was dropped.
type Change struct{ Before, After *Entry }

// Since returns the objects that differ from an earlier inventory, and those for which also is true.
func (now Inventory) Since(earlier Inventory, also func(*Entry) bool) (changes []Change) {
	gone := make(map[[2]uint32]*Entry, len(earlier))
	for _, e := range earlier {
		gone[e.key()] = e
	}
	for _, e := range now {
		before := gone[e.key()]
		delete(gone, e.key())
		if before == nil || before.Version != e.Version || before.ID != e.ID || also(e) {
			changes = append(changes, Change{before, e})
		}
	}
	for _, e := range earlier {
		if gone[e.key()] != nil {
			changes = append(changes, Change{Before: e})
		}
	}
	return changes
}

func (e *Entry) key() [2]uint32 { return [2]uint32{e.Catalog, e.OID} }

// Counterpart returns what a member of the same object is in this entry, or nil.
func (e *Entry) Counterpart(m Member) *Member {
	if i := slices.IndexFunc(e.Members, func(n Member) bool { return n.Kind == m.Kind && n.Number == m.Number }); i >= 0 {
		return &e.Members[i]
	}
	return nil
}

// Touched returns the members of a kind that are new or changed, in the order of their numbers.
func (c Change) Touched(kind MemberKind) []Member {
	touched := slices.DeleteFunc(slices.Clone(c.After.Members), func(m Member) bool {
		before := c.Before.Counterpart(m)
		return m.Kind != kind || before != nil && before.Version == m.Version
	})
	slices.SortFunc(touched, func(m, n Member) int { return int(m.Number) - int(n.Number) })
	return touched
}

// Dropped returns the members of a kind that are gone.
func (c Change) Dropped(kind MemberKind) []Member {
	return slices.DeleteFunc(slices.Clone(c.Before.Members), func(m Member) bool { return m.Kind != kind || c.After.Counterpart(m) != nil })
}

// knew reports whether home had a member of this name, before or after.
func (c Change) knew(name string) bool {
	return slices.ContainsFunc(slices.Concat(c.Before.Members, c.After.Members), func(m Member) bool { return m.Name == name })
}

// renames returns the statements that give an object and its members their new names.
func (c Change) renames() (script []string) {
	before, after := c.Before, c.After
	var indexes []string // one that enforces a constraint has followed that by then
	for _, m := range before.Members {
		switch now := after.Counterpart(m); {
		case now == nil || now.Name == m.Name || m.Inherited:
		case m.Kind == "INDEX":
			indexes = append(indexes,
				fmt.Sprintf("ALTER INDEX IF EXISTS %s RENAME TO %s", quote.Ident(before.Schema, m.Name), quote.Ident(now.Name)))
		default:
			script = append(script, before.renameMember(m, now.Name))
		}
	}
	script = append(script, indexes...)
	alter := fmt.Sprintf("ALTER %s %s", before.Keyword, before.Ref)
	switch {
	case before.Kind == Schema: // it may hold the target's own objects, so home's move to a new one
	case before.Name != after.Name:
		script = append(script, alter+" RENAME TO "+quote.Ident(after.Name))
	case before.Schema != after.Schema && before.Keyword == "SEQUENCE": // it may have moved with its table
		script = append(script, fmt.Sprintf("ALTER SEQUENCE IF EXISTS %s SET SCHEMA %s", before.Ref, quote.Ident(after.Schema)))
	case before.Schema != after.Schema:
		script = append(script, alter+" SET SCHEMA "+quote.Ident(after.Schema))
	}
	return script
}

func (e *Entry) renameMember(m Member, name string) string {
	from, to := quote.Ident(m.Name), quote.Ident(name)
	switch {
	case m.Kind == "TRIGGER", m.Kind == "POLICY":
		return fmt.Sprintf("ALTER %s %s ON %s RENAME TO %s", m.Kind, from, e.Ref, to)
	case m.Kind == "VALUE":
		from, to = quote.Literal(m.Name), quote.Literal(name)
	case m.Kind == "CONSTRAINT" && e.Kind == Type:
		return fmt.Sprintf("ALTER DOMAIN %s RENAME CONSTRAINT %s TO %s", e.Ref, from, to)
	}
	return fmt.Sprintf("ALTER %s %s RENAME %s %s TO %s", e.Keyword, e.Ref, m.Kind, from, to)
}
