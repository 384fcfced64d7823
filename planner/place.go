package planner

import (
	"fmt"
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
)

// A placer holds the rules that say where a region can run, given what has been gathered so far.
// They change nothing, and one that refuses gives the reason that EXPLAIN shows. Only the spreader writes the fields.
type placer struct {
	*analysis
	// shipped holds the parts whose rows are gathered first, and are then at hand in any database.
	shipped map[part]bool
	// These hold what has gone into a gather.
	gatheredLevels  map[*parser.Query]bool
	gatheredSources map[*parser.Source]bool
	// dealtMerges holds the MERGEs whose source rows are each sent to the one target where they can match.
	dealtMerges map[*parser.Query]bool
	// mustShip is true while a write is placed. It cannot run elsewhere, so its parts are shipped whatever that costs.
	mustShip bool
}

func newPlacer(an *analysis) *placer {
	return &placer{
		analysis:        an,
		shipped:         map[part]bool{},
		gatheredLevels:  map[*parser.Query]bool{},
		gatheredSources: map[*parser.Source]bool{},
		dealtMerges:     map[*parser.Query]bool{},
	}
}

// assumingShipped returns a placer that answers as if some more parts had been shipped.
func (pl *placer) assumingShipped(parts []part) *placer {
	trial := *pl
	trial.shipped = maps.Clone(pl.shipped)
	for _, part := range parts {
		trial.shipped[part] = true
	}
	return &trial
}

// place returns where a region runs without moving rows, or else nil and the reason why it cannot.
func (pl *placer) place(r *region) (*Route, string) {
	if r.correlated {
		return nil, "it refers to the query around it"
	}
	if r.sharedCTE() != nil {
		return nil, "a CTE is read in several places"
	}
	for level := range r.levels {
		if level.Select == nil {
			return nil, "it changes rows"
		}
	}
	var obstacle string
	for _, t := range r.tables {
		if t.Distribution == nil {
			continue
		}
		why := pl.whyNotSplit(r, t)
		if why == "" {
			up, _ := pl.pathUp(r, t)
			return &Route{Anchor: t, peers: up.peers(), Tables: r.tables, Reason: fmt.Sprintf("%s: %s", t.Name, t.Reason)}, ""
		}
		if obstacle == "" {
			obstacle = why
		}
	}
	if obstacle != "" {
		return nil, obstacle
	}
	return pl.placeWhole(r)
}

// placeWhole places a region that has no distributed table.
func (an *analysis) placeWhole(r *region) (*Route, string) {
	choice := mapping.Everywhere
	for _, t := range r.tables {
		if choice = choice.Intersect(t.Candidates); choice.Empty() {
			return nil, fmt.Sprintf("no database holds both %s and %s", r.tables[0].Name, t.Name)
		}
	}
	for _, call := range r.calls {
		choice = choice.Intersect(an.callPlaces[call])
		// A call that must stay in one database stays at home, which may make it again when it finishes the statement.
		if choice.Empty() || !an.runsInParallel(call) && !an.onlyOnTargets(call) {
			return nil, an.whyNotOnTargets(call)
		}
	}
	route := &Route{Choice: choice.Prefer(atHome), Tables: r.tables, Reason: "it reads no table"}
	if r.tables != nil {
		route.Choice, route.Reason = an.chooseCopies(choice, r.tables)
	}
	return route, ""
}

// whyNotWritable returns "" if a region can run on all of anchor's databases, and does the same on each copy.
func (pl *placer) whyNotWritable(r *region, anchor *Table) string {
	if r.sharedCTE() != nil {
		return "a CTE is read in several places"
	}
	if anchor.Distribution != nil {
		return pl.whyNotSplit(r, anchor)
	}
	copied := anchor.Candidates.Len() > 1
	for _, t := range r.tables {
		if t.Distribution != nil || !t.Candidates.Covers(anchor.Candidates) {
			return fmt.Sprintf("%s is not whole there", t.Name)
		}
	}
	for _, call := range r.calls {
		switch {
		case !pl.callPlaces[call].Covers(anchor.Candidates) || copied && !pl.runsInParallel(call):
			return pl.whyNotOnTargets(call)
		case copied && call.Volatile():
			return call.Name + " would give each copy another result"
		}
	}
	for level := range r.levels {
		if copied && pl.dependsOnRowOrder(level) {
			return "each copy might find its rows in another order"
		}
	}
	return ""
}

// runsAlong reports whether expressions can be evaluated where a gather runs, with its items alone.
func (pl *placer) runsAlong(g *Gather, exprs []*pg.Node) bool {
	r := pl.itemsRegion(g.Level, g.Items, slices.Concat(g.Filters, exprs))
	if g.Anchor != nil {
		return !r.correlated && r.sharedCTE() == nil && pl.whyNotSplit(r, g.Anchor) == ""
	}
	route, _ := pl.place(r)
	return route != nil && route.Anchor == nil && route.Choice.Covers(g.Choice)
}

// repeatable reports whether an expression gives one value for each row, and the same each time.
func (pl *placer) repeatable(n *pg.Node) bool {
	contents := pl.Statement.Inspect(n)
	calls := contents.Calls
	if slices.ContainsFunc(calls, (*parser.Call).ReturnsSet) {
		return false
	}
	for _, sub := range contents.Queries {
		calls = append(calls, pl.levelRegion(sub).calls...)
	}
	return !slices.ContainsFunc(calls, (*parser.Call).Volatile)
}
