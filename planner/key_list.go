package planner

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// shortList is the most items that are not worth dividing.
const shortList = 8

// A KeyList is the values of key IN (...) or key = ANY (...), on a distributed table's own key.
// Where the table's rows are read, the values that belong to other targets match nothing, and can be left out.
type KeyList struct {
	Table *Table
	// Items points to the items in the tree, and Values holds each as a Plain value.
	// If the list is one array, Items is nil and Values holds that.
	Items  *[]*pg.Node
	Values []*Value
}

// noteList records the values that a column was found to be among, if it is the key itself.
func (r conditionReader) noteList(left *pg.Node, items *[]*pg.Node, values []*Value) {
	key, _ := r.table.key()
	worthDividing := items == nil || len(*items) > shortList && len(*items) == len(values)
	if r.Statement.IsColumn(left, key) && worthDividing && !slices.ContainsFunc(values, func(v *Value) bool { return !v.Plain }) {
		r.plan.KeyLists = append(r.plan.KeyLists, KeyList{r.table, items, values})
	}
}

// among reads left IN (items).
func (r conditionReader) among(left *pg.Node, items *[]*pg.Node) Condition {
	first := len(r.plan.Values)
	condition := r.equalsOne(left, *items...)
	if condition != nil {
		r.noteList(left, items, r.plan.Values[first:])
	}
	return condition
}
