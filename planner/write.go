package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
)

// planWrites finds the targets on which each write to a placed table changes or adds rows.
func (p *planner) planWrites() {
	for _, q := range p.Statement.Queries {
		t := p.tables[q.Target]
		if t == nil || t.Relation == nil {
			continue
		}
		p.computeValuesAtHome(q, t)
		if t.Distribution != nil {
			p.placeNewRows(q, t)
		}
		alone := !slices.ContainsFunc(p.allTables, func(other *Table) bool { return other != t && other.Distribution != nil })
		if t.Distribution != nil && alone && !p.movesRows(q) {
			p.plan.CurrentOf = q.Where.GetCurrentOfExpr().GetCursorName()
		}
	}
}

// computeValuesAtHome has home evaluate the cells of VALUES that the table's targets cannot, and keys that are not plain.
func (p *planner) computeValuesAtHome(q *parser.Query, t *Table) {
	var computed []*parser.Call
	for _, a := range q.Assignments {
		if !a.Cell || a.Value == nil || a.Column < 0 || (*a.Value).GetParamRef() != nil {
			continue
		}
		column, contents := t.Source.Table.Columns[a.Column], p.Statement.Inspect(*a.Value)
		needsOneValue := column.Name == t.Key || t.writtenCopies()
		needsHome := func(call *parser.Call) bool {
			return !p.callPlaces[call].Covers(t.Candidates) || needsOneValue && (call.Volatile() || call.Is(catalog.OneDatabase))
		}
		failsAtHome := func(call *parser.Call) bool { return call.ReturnsSet() || p.onlyOnTargets(call) }
		standsAlone := contents.Queries == nil && contents.Refs == nil
		if !standsAlone || !slices.ContainsFunc(contents.Calls, needsHome) || slices.ContainsFunc(contents.Calls, failsAtHome) {
			continue
		}
		p.plan.Computed = append(p.plan.Computed, Computed{*a.Value, column.PlainTypeName})
		*a.Value = parser.Hole{Kind: parser.ComputedHole, Index: len(p.plan.Computed) - 1}.Node()
		computed = append(computed, contents.Calls...)
	}
	for _, call := range computed {
		delete(p.callPlaces, call) // it has left the tree
	}
	q.Calls = slices.DeleteFunc(q.Calls, func(call *parser.Call) bool { return p.callPlaces[call].Empty() })
}

// placeNewRows widens the rows of a distributed table that matter by those that a write adds or moves.
func (p *planner) placeNewRows(q *parser.Query, t *Table) {
	key, keyed := t.key()
	if !keyed {
		if insert := q.Node.GetInsertStmt(); insert != nil {
			t.Reason = "new rows go to its targets in turn"
			if q.NewRows == nil && len(insert.SelectStmt.GetSelectStmt().GetValuesLists()) <= 1 {
				t.Rows, p.plan.Rotates = anyOf{}, true
			}
		}
		return
	}
	var places []Condition
	if q.Node.GetInsertStmt() == nil {
		places = append(places, t.Rows)
	} else {
		t.Reason = fmt.Sprintf("the new rows' %s chooses its target", t.Key)
	}
	for _, a := range q.Assignments {
		if a.Column != key.Index || a.Value != nil && a.Updates && p.keepsKey(*a.Value, key) {
			continue
		}
		place := p.storedKey(a.Value, key)
		places = append(places, place)
		if !a.Updates {
			t.newRows = append(t.newRows, place)
		}
	}
	if len(t.newRows) < q.Inserts {
		places = append(places, isNull{})
	}
	if q == p.Statement.Root && q.Node.GetUpdateStmt() != nil && len(places) > 1 {
		p.plan.KeyChange = &KeyChange{Table: t, before: places[0], after: places[1]}
	}
	t.Rows = or(places)
}

// storedKey returns the condition that the key is what a write stores in it, or nil if that is not known beforehand.
func (p *planner) storedKey(n **pg.Node, key parser.Column) Condition {
	if n == nil {
		return nil
	}
	column := key.Definition()
	family, _ := datum.FamilyOf(column.Type)
	if (*n).GetSetToDefault() != nil && column.Default == "" {
		return isNull{}
	}
	value := p.plan.addValue(p.valueOf(*n, family))
	if value == nil {
		return nil
	}
	value.Stored, value.TypeName = true, column.TypeName
	value.Plain = value.Plain && (column.Modifier < 0 || family == datum.Text)
	return equals{value}
}

// movesRows reports whether a write may give a row another distribution key.
func (an *analysis) movesRows(q *parser.Query) bool {
	key, keyed := an.tables[q.Target].key()
	return keyed && slices.ContainsFunc(q.Assignments, func(a parser.Assignment) bool {
		return a.Updates && a.Column == key.Index && (a.Value == nil || !an.keepsKey(*a.Value, key))
	})
}
