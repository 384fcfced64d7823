package planner

import (
	"slices"

	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy/stage"
)

// stageOf returns the stage that a level is, or nil.
func stageOf(stages []*stage.Stage, q *parser.Query) *stage.Stage {
	i := slices.IndexFunc(stages, func(s *stage.Stage) bool { return q.Reader != nil && q.Reader.Alias == s.Alias })
	if i < 0 {
		return nil
	}
	return stages[i]
}

// gatherStages has home give the rows for which calls are made, each stage after those whose results it reads.
// Home runs each whole, so that its rows are in order and within their LIMIT before any call is made.
func (sp *spreader) gatherStages(q *parser.Query) {
	for _, child := range q.Children {
		sp.gatherStages(child)
	}
	s := stageOf(sp.options.Stages, q)
	if s == nil {
		return
	}
	if sp.gatheredLevels[q] || slices.ContainsFunc(sp.gathers, func(g *Gather) bool { return g.Stage == s }) || sp.readsWrite(q) {
		sp.refuse("the router cannot make this statement's PL/Proxy calls exactly once", "Make them in a statement of their own.")
		return
	}
	sp.shipSharedCTEs(q)
	g := &Gather{Route: sp.finishWithCTEs(q), Level: q, Stage: s}
	sp.addGather(g, sp.levelRegion(q))
	sp.shipped[part{level: q}] = true
	sp.obstacle = "it reads the results of PL/Proxy calls"
}

// readsWrite reports whether a level reads a CTE that changes rows.
func (pl *placer) readsWrite(q *parser.Query) bool {
	return slices.ContainsFunc(pl.levelRegion(q).ctes, func(cte *parser.CTE) bool { return cte.Query.Target != nil })
}
