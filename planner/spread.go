package planner

import (
	"fmt"
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A spreader divides a statement into gathers and a rest. It asks the placer and the estimator, and records what it decides.
// It keeps its first refusal and carries on.
type spreader struct {
	*placer
	estimates *estimator
	options   Input
	plan      *Plan

	gathers       []*Gather
	gatheredCalls map[*parser.Call]bool
	// pushedFilters holds the conditions that a gather has taken out of a join or of WHERE.
	pushedFilters map[*pg.Node]bool
	// unusedRefs holds the references that no longer need their columns.
	unusedRefs map[*parser.Ref]bool
	names      parser.Namer
	// obstacle is the first reason found for finishing at home.
	obstacle string
	refusal  error
}

func newSpreader(an *analysis, plan *Plan, in Input) *spreader {
	return &spreader{
		placer:        newPlacer(an),
		estimates:     newEstimator(an, in.Statistics),
		options:       in,
		plan:          plan,
		gatheredCalls: map[*parser.Call]bool{},
		pushedFilters: map[*pg.Node]bool{},
		unusedRefs:    map[*parser.Ref]bool{},
	}
}

// spread returns how the statement runs on several databases, or why it cannot.
func (sp *spreader) spread() (*Spread, error) {
	if err := sp.checkSpreadable(); err != nil {
		return nil, err
	}
	root := sp.Statement.Root
	sp.dropUnreadCTEs()
	if route := sp.placeWritesTogether(root); route != nil {
		return &Spread{Route: route}, nil
	}
	sp.gatherStages(root)
	sp.runWriteCTEs(root)
	spread := sp.placeRoot(root)
	sp.narrowGathers()
	spread.Gathers = sp.gathersInOrder()
	if sp.refusal != nil {
		return nil, sp.refusal
	}
	return spread, nil
}

// checkSpreadable refuses what has a meaning only within one database.
func (an *analysis) checkSpreadable() error {
	for _, t := range an.allTables {
		if t.locked() && padded(t.Source, nil) {
			return sqlerr.Unsupported("a locking clause cannot be applied to the nullable side of an outer join",
				"Name the tables to lock with OF.")
		}
	}
	for t := range an.withSystemColumn("ctid") {
		if t.distributed() {
			return sqlerr.Unsupported(fmt.Sprintf("ctid does not identify a row of %s, which is distributed", t.Name),
				"Use the table's primary key, or fix its distribution key to one value.")
		}
	}
	return nil
}

// placeRoot places the statement's own level: on the targets if their rows need only interleaving, and otherwise at home.
func (sp *spreader) placeRoot(root *parser.Query) *Spread {
	if sp.writesTarget(root) {
		return &Spread{Route: sp.placeWrite(root)}
	}
	if why := whyNotStreamed(sp.options); why != "" {
		sp.obstacle = why
	} else if route, order, limit := sp.placeSorted(root); route != nil {
		return &Spread{Route: route, Order: order, Limit: limit}
	}
	unused := sp.findUnusedOutputs()
	return &Spread{Route: sp.finishAtHome(root), UnusedOutputs: unused}
}

// whyNotStreamed returns "" if the statement's rows may go from the targets straight to the client.
func whyNotStreamed(in Input) string {
	switch root := in.Statement.Root; {
	case root.Select == nil || root.Node != in.Statement.Tree || in.AtHome:
		return "the statement itself runs at home"
	case in.Unstreamed:
		return "a READ COMMITTED block checks the rows that it has shipped before it gives any"
	case root.Select.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES:
		return "WITH TIES compares rows of different targets"
	}
	return ""
}

// dropUnreadCTEs removes those that PostgreSQL would not run, since a target may lack their tables.
func (sp *spreader) dropUnreadCTEs() {
	for _, q := range sp.Statement.Queries {
		if q.CTE.Unread() {
			q.CTE.Remove()
			sp.gatheredLevels[q] = true
		}
	}
}

// addGather adds a gather that takes a region out of the statement.
func (sp *spreader) addGather(g *Gather, r *region) {
	g.region, g.CTEs = r, r.ctes
	g.MovedCTEs = slices.DeleteFunc(slices.Clone(r.ctes), func(cte *parser.CTE) bool { return !r.levels[cte.Query] })
	if g.Choice != atHome {
		g.Tables = r.tables
	}
	if r.readsShipped || g.Choice == atHome && g.Items == nil {
		g.inputs = slices.Clone(sp.gathers)
	}
	sp.gathers = append(sp.gathers, g)
	maps.Copy(sp.gatheredLevels, r.levels)
	maps.Copy(sp.gatheredSources, r.sources)
	for _, call := range r.calls {
		sp.gatheredCalls[call] = true
		g.MayWrite = g.MayWrite || call.Any((*catalog.Overload).Writes)
	}
}

// gathersInOrder returns the gathers with each after those that it needs.
func (sp *spreader) gathersInOrder() (ordered []*Gather) {
	for _, g := range sp.gathers {
		ordered = inOrder(ordered, g)
	}
	return ordered
}

// inOrder appends g to ordered, after the gathers that it needs, unless they are there already.
func inOrder(ordered []*Gather, g *Gather) []*Gather {
	if slices.Contains(ordered, g) {
		return ordered
	}
	for _, input := range g.inputs {
		ordered = inOrder(ordered, input)
	}
	return append(ordered, g)
}

// needs reports whether g is other, or waits for it.
func (g *Gather) needs(other *Gather) bool {
	return slices.Contains(inOrder(nil, g), other)
}

func (sp *spreader) noteObstacle(why string) {
	if sp.obstacle == "" {
		sp.obstacle = why
	}
}

func (sp *spreader) refuse(message, hint string) {
	if sp.refusal == nil {
		sp.refusal = sqlerr.Unsupported(message, hint)
	}
}
