// Package ddl reads what the router must know of a utility statement from its tree.
//
// It resolves no names. Those are put to home as a Question each time that the statement runs,
// so a statement never acts on an outdated idea of which tables are placed.
package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
)

// A Question asks shunt.survey_names what a statement's names mean.
type Question struct {
	// Names holds relations, as SQL.
	Names []string `json:"names,omitempty"`
	// Descendants, Referrers and Viewed extend Resolution.Reached: to partitions and children, along foreign keys and into views.
	Descendants bool `json:"descendants"`
	Referrers   bool `json:"referrers"`
	Viewed      bool `json:"viewed"`
	// Sweep, if set, makes Resolution.Reached those of the role's placed tables that it selects.
	Sweep Sweep `json:"sweep"`
	// Creates is the name of a new table, view or function, and Schema its schema if the statement gives that.
	Creates string `json:"creates"`
	Schema  string `json:"schema"`
}

// A Sweep selects the tables for a statement that names none.
type Sweep string

const (
	allTables       Sweep = "all"
	clusteredTables Sweep = "clustered"
)

// A Resolution is home's answer to a Question.
type Resolution struct {
	// Relations has an element for each of the names.
	Relations []Relation
	// Reached holds the placed tables that the statement acts on, and Sequences those that their columns own.
	Reached, Sequences []mapping.Name
	// MapsNew is true if a mapping covers what the statement creates.
	MapsNew bool
	// Moving is true if a change of the layout is at work on one of Relations, so that the rest may not stay true.
	Moving bool
}

// A Relation is what a name means. It is zero if that is nothing.
type Relation struct {
	// Table is Name itself, unless that is an index.
	Name, Table mapping.Name
	Placed      bool
	// Needed is true for a sequence or a composite type, which a target may have for a placed table's sake.
	Needed bool
}

// NamesPlaced reports whether any of the names means a placed relation, or an index of one.
func (names *Resolution) NamesPlaced() bool {
	return slices.ContainsFunc(names.Relations, func(r Relation) bool { return r.Placed })
}

// ReachesPlaced reports whether the statement acts on any placed relation. A nil resolution reaches none.
func (names *Resolution) ReachesPlaced() bool {
	return names != nil && (names.Reached != nil || names.NamesPlaced())
}

func (q *Question) ask(name *pg.RangeVar) {
	if name.Schemaname == "" {
		q.Names = append(q.Names, quote.Ident(name.Relname))
	} else {
		q.Names = append(q.Names, quote.Ident(name.Schemaname, name.Relname))
	}
}

func (q *Question) askAll(tree proto.Message) {
	parser.Walk(tree, func(m proto.Message) bool {
		if name, ok := m.(*pg.RangeVar); ok {
			q.ask(name)
		}
		return true
	})
}

func dotted(parts []*pg.Node) *pg.RangeVar {
	schema, name := parser.SplitName(parts)
	return &pg.RangeVar{Schemaname: schema, Relname: name}
}

func rangeVar(name mapping.Name, inherited bool) *pg.RangeVar {
	return &pg.RangeVar{Schemaname: name.Schema, Relname: name.Object, Inh: inherited, Relpersistence: "p"}
}
