package planner

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/parser"
)

// runWriteCTEs makes a gather of each CTE that changes rows, unless all of the statement's writes are at home.
// The rest of a statement does not see such changes, so whatever could see them is read first.
func (p *planner) runWriteCTEs(root *parser.Query) {
	writes := slices.DeleteFunc(slices.Clone(root.Children), func(q *parser.Query) bool { return q.Target == nil })
	if len(writes) == 0 || !p.writesTarget(root) && !slices.ContainsFunc(writes, p.writesTarget) {
		return
	}
	p.OneWave = true // nothing optional may come to wait for a write
	for _, q := range writes {
		p.readBefore(q)
	}
	for _, q := range writes {
		if q.Open || p.givesRecord(q) {
			p.refuse("the router cannot tell what this RETURNING gives", "List its columns by name, with no ROW among them.")
		}
		p.shipSharedCTEs(q)
		g := &Gather{Level: q}
		if p.writesTarget(q) {
			g.Route = p.placeWrite(q)
		} else {
			g.Route = p.finishWithCTEs(q)
		}
		p.add(g, p.levelRegion(q))
		p.shipped[part{level: q}] = true
	}
}

// readBefore gathers the tables, outside a write, that it may change. A foreign key or a trigger may change any.
func (p *planner) readBefore(write *parser.Query) {
	written := write.Target.Table
	spills := written.RunsCode || written.Referenced && write.Node.GetInsertStmt() == nil
	for _, t := range p.plan.Tables {
		q, same := t.Source.Query, t.Name == written.Name
		switch {
		case write.Contains(q) || p.shipped[part{table: t}] || p.gone[q] || !same && !spills:
		case t.Source != q.Target && p.shippable(t):
			p.shipPart(part{table: t})
		case t.Source != q.Target, same && q.Node.GetInsertStmt() == nil && p.runsAfter(q, write):
			p.refuse(fmt.Sprintf("this statement must not see its own changes to %s, and would", written.Name), "Split it into several statements.")
		}
	}
}

func (p *planner) runsAfter(q, other *parser.Query) bool {
	return q.Parent == nil || slices.Index(p.Statement.Queries, q) > slices.Index(p.Statement.Queries, other)
}
