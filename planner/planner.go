package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Input is what a plan is made from.
type Input struct {
	Statement *parser.Statement
	Layout    *mapping.Snapshot
	// Floor, if set, is why every rule is off, so that whole tables are gathered. That answers any query.
	Floor string
	// OneWave is true if no gather may wait for another's rows.
	OneWave bool
	// Unstreamed is true if home is to finish a query even where the targets could.
	Unstreamed bool
	// Defers is true if a statement that is likely to be relayed needs no Spread yet.
	Defers     bool
	Statistics Statistics
	// AtHome is true if the statement itself must run at home.
	AtHome bool
	// Stages holds the subqueries for whose rows PL/Proxy functions are called.
	Stages []*stage.Stage
}

var atHome = mapping.SetOf(mapping.Home)

// A planner makes the part of a plan that every execution needs: which rows matter, and which databases could run it all.
type planner struct {
	*analysis
	plan *Plan
}

// New plans a statement. The plan points into the statement's tree, which nothing else may use afterwards.
func New(in Input) (*Plan, error) {
	an, err := analyze(in.Statement, in.Layout)
	if err != nil {
		return nil, err
	}
	for t := range an.withSystemColumn("tableoid") {
		if t.Relation != nil {
			return nil, sqlerr.Unsupported(fmt.Sprintf("tableoid of %s would be an OID of another database", t.Name),
				"Write the table's name cast to regclass.")
		}
	}
	plan := &Plan{
		Statement: in.Statement,
		Tables:    an.allTables,
		CopyLocks: copyLocks(in.Layout, an.allTables),
		Effects:   an.effects(),
		layout:    in.Layout,
	}
	p := &planner{an, plan}
	p.pruneTables()
	p.planWrites()
	p.explainWholeTables()
	plan.Whole = an.relayDatabases(in)
	switch {
	case plan.alwaysRelayed():
	case in.Defers && plan.likelyRelayed():
		plan.Deferred = true
	default:
		sp := newSpreader(an, plan, in)
		plan.Spread, plan.Refusal = sp.spread()
		plan.Estimated = sp.estimates.consulted
	}
	return plan, nil
}

// relayDatabases returns those that have all that the statement needs, apart from distributed rows.
func (an *analysis) relayDatabases(in Input) mapping.Set {
	if slices.ContainsFunc(an.allTables, (*Table).writtenCopies) || in.Stages != nil {
		return mapping.Set{}
	}
	able := mapping.Everywhere
	if in.AtHome {
		able = atHome
	}
	for _, t := range an.allTables {
		able = able.Intersect(t.Candidates)
	}
	for _, place := range an.callPlaces {
		able = able.Intersect(place)
	}
	return able.Prefer(atHome)
}

// explainWholeTables gives a Reason to each table that is not distributed.
func (p *planner) explainWholeTables() {
	for _, t := range p.allTables {
		if t.writtenCopies() {
			t.Reason = "a write changes every copy"
		} else if t.Distribution == nil {
			_, t.Reason = p.chooseCopies(t.Candidates, []*Table{t})
		}
	}
}

// alwaysRelayed reports whether one database can run the statement whatever its keys are.
func (p *Plan) alwaysRelayed() bool {
	return !p.Whole.Empty() && !slices.ContainsFunc(p.Tables, (*Table).distributed)
}

// likelyRelayed reports whether the statement needs one key of each distributed table, and those are all co-located.
func (p *Plan) likelyRelayed() bool {
	var shared *mapping.Distribution
	for _, t := range p.Tables {
		if t.Distribution == nil {
			continue
		}
		shared = cmp.Or(shared, t.Distribution)
		if t.Distribution != shared || !oneKey(t.Rows) {
			return false
		}
	}
	return shared != nil && p.Whole.Covers(shared.Targets)
}

// oneKey reports whether a condition allows only one key.
func oneKey(c Condition) bool {
	switch c := c.(type) {
	case equals, isNull:
		return true
	case allOf:
		return slices.ContainsFunc(c, oneKey)
	}
	return false
}
