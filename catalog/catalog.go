// Package catalog tells what the names in a statement mean at home.
//
// Home is asked on the session's own connection, so the answers follow its role, search path,
// temporary tables and uncommitted definitions. The SQL that answers is in mapping/installer/sql/statements.sql.
package catalog

import "github.com/pgshunt/pgshunt/mapping"

// A Kind is a namespace in which names are looked up.
type Kind string

// The kinds of names.
const (
	RelationName  Kind = "relation"
	SequenceName  Kind = "sequence" // as nextval takes it: Name is text that may be qualified and quoted
	FunctionName  Kind = "function"
	OperatorName  Kind = "operator"
	TypeName      Kind = "type"
	CollationName Kind = "collation"
)

// A Key is a name as a statement writes it. Schema is empty if the search path decides.
type Key struct {
	Kind   Kind   `json:"kind"`
	Schema string `json:"schema"`
	Name   string `json:"name"`
	// Column makes a SequenceName mean the sequence of that column of table Name.
	Column string `json:"column"`
}

// An Entry is what a Key means. It is zero if the name means nothing.
type Entry struct {
	Relation *Relation
	// Shadowable is true if a schema comes before the relation's in the search path.
	// On a target that schema might hold another relation of the same name.
	Shadowable bool
	// Overloads holds all functions, or the user-defined operators, of the name.
	Overloads []Overload
	// OID and Identity are a type's or a collation's. Identity is empty for a built-in one.
	OID      uint32
	Identity string
}

// A Catalog looks names up, several at a time.
type Catalog interface {
	LookUp(keys []Key) ([]Entry, error)
}

// A Relation is a table, view or sequence.
type Relation struct {
	OID       uint32
	Name      mapping.Name
	Kind      string // pg_class.relkind
	Signature string
	// RunsCode is true if writing it fires a user's trigger or rule.
	RunsCode bool
	// Code is the code that writing it, or reading a view, may reach.
	Code string
	// Readable and Writable are true if the role has those rights on the whole of it.
	Readable, Writable bool
	// Referenced is true if a foreign key points to it, and RowSecurity if it has policies in force.
	Referenced, RowSecurity bool
	Columns                 []Column
	// UniqueKeys holds the columns of each index by which at most one row is found.
	UniqueKeys [][]string
	View       *View // nil unless it is a user's view
	// Tied holds, by OID, the copied tables that foreign keys tie to a copied one, through others too.
	Tied map[uint32]mapping.Name
}

// A Column is a column of a relation. Its type is the one beneath any domains.
type Column struct {
	Name          string
	Type          uint32
	Modifier      int32
	TypeName      string // as SQL, with the modifier
	PlainTypeName string // as SQL, without it
	Collatable    bool
	Deterministic bool // its collation makes only identical strings equal
	PrimaryKey    bool
	Identity      bool
	Generated     bool
	Default       string // as SQL that means the same under any settings
}

// A View is what it takes to put a view's query in its place.
type View struct {
	Definition string // as SQL that means the same under any settings
	// Uses holds the relations and functions that it names, through other views too.
	Uses                     []mapping.Name
	Readable, PartlyReadable bool
	// ReadAsOwner names a table that the role would read with other rights or policies than the view does.
	ReadAsOwner string
	// CallsProxy is true if it calls a PL/Proxy function, perhaps through another view.
	CallsProxy bool
	// RunsCode is true if reading it calls a function that may change the session.
	RunsCode bool
}

// A Type is the type and collation of an expression.
type Type struct {
	Name string // as SQL
	// Narrowed is true if it is a domain, or has a modifier.
	Narrowed bool
	NotNull  bool   // a domain that refuses NULL
	Base     uint32 // the type beneath any domains
	Array    uint32 // the array of Base
	Pseudo   bool
	// Binary is true if a value in binary format means the same in every database, and can be an array's element.
	Binary    bool
	Collation string // as SQL; empty if the type has none
	// Needs holds the identities of the type and the collation, if they are a user's.
	Needs []string
	// Bytewise is true if the collation orders strings as their bytes.
	Bytewise bool
}

// A Size is what one database's statistics say of its rows of a table.
type Size struct {
	Rows float64
	// Distinct is pg_stats.n_distinct by column: a count, or if negative a share of the rows.
	Distinct map[string]float64
}
