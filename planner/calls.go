package planner

import (
	"slices"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy/stage"
)

// stageOf returns the stage that a level is, or nil.
func (p *planner) stageOf(q *parser.Query) *stage.Stage {
	i := slices.IndexFunc(p.Stages, func(s *stage.Stage) bool { return q.Reader != nil && q.Reader.Alias == s.Alias })
	if i < 0 {
		return nil
	}
	return p.Stages[i]
}

// gatherStages has home give the rows for which calls are made, each stage after those whose results it reads.
// Home runs each whole, so that its rows are in order and within their LIMIT before any call is made.
func (p *planner) gatherStages(q *parser.Query) {
	for _, child := range q.Children {
		p.gatherStages(child)
	}
	s := p.stageOf(q)
	if s == nil {
		return
	}
	if p.gone[q] || slices.ContainsFunc(p.gathers, func(g *Gather) bool { return g.Stage == s }) || p.readsWrite(q) {
		p.refuse("the router cannot make this statement's PL/Proxy calls exactly once", "Make them in a statement of their own.")
		return
	}
	p.shipSharedCTEs(q)
	g := &Gather{Route: p.finishWithCTEs(q), Level: q, Stage: s}
	p.add(g, p.levelRegion(q))
	p.shipped[part{level: q}], p.obstacle = true, "it reads the results of PL/Proxy calls"
}

// readsWrite reports whether a level reads a CTE that changes rows.
func (p *planner) readsWrite(q *parser.Query) bool {
	return slices.ContainsFunc(p.levelRegion(q).ctes, func(cte *parser.CTE) bool { return cte.Query.Target != nil })
}
