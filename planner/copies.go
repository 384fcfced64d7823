package planner

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
)

// chooseCopies keeps, of the databases that could serve some whole tables, those that hold most of their siblings:
// first at their own level, then at each enclosing level, and then anywhere in the statement.
func (an *analysis) chooseCopies(choice mapping.Set, tables []*Table) (mapping.Set, string) {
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
		narrowed, sibling := an.besideMost(choice, func(t *Table) bool { return near(t) && !slices.Contains(tables, t) })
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
func (an *analysis) besideMost(choice mapping.Set, near func(*Table) bool) (best mapping.Set, sibling *Table) {
	held, most := map[mapping.Database]int{}, 0
	for _, t := range an.allTables {
		if near(t) {
			for db := range t.Candidates.Intersect(choice).All() {
				held[db]++
				most = max(most, held[db])
			}
		}
	}
	for db := range choice.All() {
		if held[db] == most {
			best = best.With(db)
		}
	}
	for _, t := range an.allTables {
		if near(t) && !t.Candidates.Intersect(best).Empty() && (sibling == nil || t.Candidates.Len() < sibling.Candidates.Len()) {
			sibling = t
		}
	}
	return best, sibling
}
