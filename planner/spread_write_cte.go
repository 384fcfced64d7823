package planner

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/parser"
)

// runWriteCTEs makes a gather of each CTE that changes rows, unless all of the statement's writes are at home.
// The rest of a statement does not see such changes, so whatever could see them is read first.
func (sp *spreader) runWriteCTEs(root *parser.Query) {
	writes := slices.DeleteFunc(slices.Clone(root.Children), func(q *parser.Query) bool { return q.Target == nil })
	if len(writes) == 0 || !sp.writesTarget(root) && !slices.ContainsFunc(writes, sp.writesTarget) {
		return
	}
	sp.options.OneWave = true // nothing optional may come to wait for a write
	for _, q := range writes {
		sp.readBefore(q)
	}
	for _, q := range writes {
		if q.Open || sp.givesRecord(q) {
			sp.refuse("the router cannot tell what this RETURNING gives", "List its columns by name, with no ROW among them.")
		}
		sp.shipSharedCTEs(q)
		g := &Gather{Level: q}
		if sp.writesTarget(q) {
			g.Route = sp.placeWrite(q)
		} else {
			g.Route = sp.finishWithCTEs(q)
		}
		sp.addGather(g, sp.levelRegion(q))
		sp.shipped[part{level: q}] = true
	}
}

// readBefore gathers the tables, outside a write, that it may change. A foreign key or a trigger may change any.
func (sp *spreader) readBefore(write *parser.Query) {
	written := write.Target.Table
	reachesOthers := written.RunsCode || written.Referenced && write.Node.GetInsertStmt() == nil
	for _, t := range sp.allTables {
		q, same := t.Source.Query, t.Name == written.Name
		switch {
		case write.Contains(q) || sp.shipped[part{table: t}] || sp.gatheredLevels[q] || !same && !reachesOthers:
		case t.Source != q.Target && sp.shippable(t):
			sp.shipPart(part{table: t})
		case t.Source != q.Target, same && q.Node.GetInsertStmt() == nil && sp.runsAfter(q, write):
			sp.refuse(fmt.Sprintf("this statement must not see its own changes to %s, and would", written.Name),
				"Split it into several statements.")
		}
	}
}

func (an *analysis) runsAfter(q, other *parser.Query) bool {
	return q.Parent == nil || slices.Index(an.Statement.Queries, q) > slices.Index(an.Statement.Queries, other)
}
