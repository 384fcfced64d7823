package planner

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

func (p *planner) planWrites() {
	for _, q := range p.Statement.Queries {
		t := p.tables[q.Target]
		if t == nil || t.Relation == nil {
			continue
		}
		p.computeCells(q, t)
		if t.Distribution != nil {
			p.placeNewRows(q, t)
		}
		alone := !slices.ContainsFunc(p.plan.Tables, func(other *Table) bool { return other != t && other.Distribution != nil })
		if t.Distribution != nil && alone && !p.movesRows(q) {
			p.plan.CurrentOf = q.Where.GetCurrentOfExpr().GetCursorName()
		}
	}
}

// computeCells has home evaluate the cells of VALUES that the table's targets cannot, and keys that are not plain.
func (p *planner) computeCells(q *parser.Query, t *Table) {
	var computed []*parser.Call
	for _, a := range q.Assignments {
		if !a.Cell || a.Value == nil || a.Column < 0 || (*a.Value).GetParamRef() != nil {
			continue
		}
		column, contents := t.Source.Table.Columns[a.Column], p.Statement.Inspect(*a.Value)
		wanted := slices.ContainsFunc(contents.Calls, func(call *parser.Call) bool {
			return !p.places[call].Covers(t.Candidates) || (column.Name == t.Key || t.writtenCopies()) && (volatile(call) || call.Is(catalog.OneDatabase))
		})
		possible := contents.Queries == nil && contents.Refs == nil && !slices.ContainsFunc(contents.Calls, func(call *parser.Call) bool {
			return returnsSet(call) || !p.places[call].Has(mapping.Home)
		})
		if !wanted || !possible {
			continue
		}
		p.plan.Computed = append(p.plan.Computed, Computed{*a.Value, column.PlainTypeName})
		*a.Value = parser.Hole{Kind: parser.ComputedHole, Index: len(p.plan.Computed) - 1}.Node()
		computed = append(computed, contents.Calls...)
	}
	for _, call := range computed {
		delete(p.places, call) // it has left the tree
	}
	q.Calls = slices.DeleteFunc(q.Calls, func(call *parser.Call) bool { return p.places[call].Empty() })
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
	given := 0
	for _, a := range q.Assignments {
		if a.Column != key.Index || a.Value != nil && a.Updates && p.keepsKey(*a.Value, key) {
			continue
		}
		place := p.stored(a.Value, key)
		if places = append(places, place); !a.Updates {
			given++
			p.newKeys[t] = append(p.newKeys[t], place)
		}
	}
	if given < q.Inserts {
		places = append(places, isNull{})
	}
	if q == p.Statement.Root && q.Node.GetUpdateStmt() != nil && len(places) > 1 {
		p.plan.KeyChange = &KeyChange{Table: t, before: places[0], after: places[1]}
	}
	t.Rows = or(places)
}

// stored returns the condition that the key is what a write stores in it, or nil if that is not known beforehand.
func (p *planner) stored(n **pg.Node, key parser.Column) Condition {
	if n == nil {
		return nil
	}
	column := key.Definition()
	family, _ := datum.FamilyOf(column.Type)
	if (*n).GetSetToDefault() != nil && column.Default == "" {
		return isNull{}
	}
	value := p.value(*n, family)
	if value == nil {
		return nil
	}
	value.Stored, value.TypeName = true, column.TypeName
	value.Plain = value.Plain && (column.Modifier < 0 || family == datum.Text)
	return equals{value}
}
