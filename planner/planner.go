package planner

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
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

type planner struct {
	Input
	plan   *Plan
	tables map[*parser.Source]*Table
	places map[*parser.Call]mapping.Set
	// filters and inLists hold what restrict.go has worked out so far.
	filters map[*parser.Source][]filter
	inLists map[*parser.Query]bool
	gathers []*Gather
	// These hold what has gone into a gather.
	gone        map[*parser.Query]bool
	goneSources map[*parser.Source]bool
	goneCalls   map[*parser.Call]bool
	// shipped holds the parts whose rows are gathered first, and are then at hand in any database.
	shipped map[part]bool
	// idle holds the references that no longer need their columns.
	idle map[*parser.Ref]bool
	// forced is true while parts are shipped because a write cannot run otherwise, whatever it costs.
	forced bool
	// dealt holds the MERGEs whose source rows are each sent to the one target where they can match.
	dealt map[*parser.Query]bool
	// newKeys holds, for a table that is added to, where each new row goes. That is nil where it is not known.
	newKeys map[*Table][]Condition
	// moved holds the conditions that are some gather's Spent.
	moved     map[*pg.Node]bool
	estimates map[*parser.Query]float64
	filtered  map[*Table]float64 // what tableRows has estimated
	names     int                // counts the column names made up
	// obstacle is the first reason found for finishing at home.
	obstacle string
	refusal  error
}

func newPlanner(in Input) (*planner, error) {
	p := &planner{
		Input: in, plan: &Plan{Statement: in.Statement, layout: in.Layout},
		tables: map[*parser.Source]*Table{}, places: map[*parser.Call]mapping.Set{},
		filters: map[*parser.Source][]filter{}, inLists: map[*parser.Query]bool{}, estimates: map[*parser.Query]float64{}, filtered: map[*Table]float64{},
		gone: map[*parser.Query]bool{}, goneSources: map[*parser.Source]bool{}, goneCalls: map[*parser.Call]bool{},
		newKeys: map[*Table][]Condition{}, shipped: map[part]bool{}, dealt: map[*parser.Query]bool{}, idle: map[*parser.Ref]bool{}, moved: map[*pg.Node]bool{},
	}
	if err := p.locateTables(); err != nil {
		return nil, err
	}
	return p, p.locateCalls()
}

// New plans a statement. It takes over the statement's tree.
func New(in Input) (*Plan, error) {
	p, err := newPlanner(in)
	if err != nil {
		return nil, err
	}
	p.restrictTables()
	p.planWrites()
	p.noteEffects()
	p.findWhole()
	if p.refusal != nil {
		return nil, p.refusal
	}
	switch {
	case p.alwaysRelayed():
	case p.Defers && p.likelyRelayed():
		p.plan.Deferred = true
	default:
		p.spread()
	}
	return p.plan, nil
}

// Expands reports whether a view must be replaced by its query: it is at home, and what it reads or calls is not.
func Expands(layout *mapping.Snapshot, view *catalog.Relation) bool {
	placed := func(name mapping.Name) bool { return Placed(layout, name) != nil || !layout.Functions[name].Empty() }
	return Placed(layout, view.Name) == nil && (view.View.CallsProxy || layout.Enabled && slices.ContainsFunc(view.View.Uses, placed))
}

// Placed returns where a relation's contents are, or nil if statements on it run at home.
func Placed(layout *mapping.Snapshot, name mapping.Name) *mapping.Relation {
	if r := layout.Relations[name]; r != nil && layout.Enabled && !r.Targets().Empty() {
		return r
	}
	return nil
}

func (p *planner) refuse(message, hint string) {
	if p.refusal == nil {
		p.refusal = sqlerr.Unsupported(message, hint)
	}
}

func (p *planner) findWhole() {
	whole := mapping.Everywhere
	if p.AtHome {
		whole = atHome
	}
	if slices.ContainsFunc(p.plan.Tables, (*Table).writtenCopies) || p.Stages != nil {
		whole = mapping.Set{}
	}
	for _, t := range p.plan.Tables {
		whole = whole.Intersect(t.Candidates)
	}
	for _, place := range p.places {
		whole = whole.Intersect(place)
	}
	p.plan.Whole = whole.Prefer(atHome)
	for _, t := range p.plan.Tables {
		if t.writtenCopies() {
			t.Reason = "a write changes every copy"
		} else if t.Distribution == nil {
			_, t.Reason = p.narrow(t.Candidates, []*Table{t})
		}
	}
}

// alwaysRelayed reports whether one database can run the statement whatever its keys are.
func (p *planner) alwaysRelayed() bool {
	return !p.plan.Whole.Empty() && !slices.ContainsFunc(p.plan.Tables, func(t *Table) bool { return t.Distribution != nil })
}

// likelyRelayed reports whether the statement needs one key of each distributed table, and they all lie alike.
func (p *planner) likelyRelayed() bool {
	var shared *mapping.Distribution
	for _, t := range p.plan.Tables {
		if shared = cmp.Or(shared, t.Distribution); t.Distribution != nil && (t.Distribution != shared || !oneKey(t.Rows)) {
			return false
		}
	}
	return shared != nil && p.plan.Whole.Covers(shared.Targets)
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

func (p *planner) spread() {
	root, spread := p.Statement.Root, &Spread{}
	p.checkSpreadable()
	p.dropUnreadCTEs()
	p.gatherStages(root)
	p.runWriteCTEs(root)
	switch {
	case p.writesTarget(root):
		spread.Route = p.placeWrite(root)
	case !p.stream(root, spread):
		spread.Idle = p.findIdleOutputs()
		spread.Route = p.finishAtHome(root)
	}
	p.narrowGathers()
	spread.Gathers = p.gathersInOrder()
	if p.plan.Refusal = p.refusal; p.refusal == nil {
		p.plan.Spread = spread
	}
}

// checkSpreadable refuses what has a meaning only within one database.
func (p *planner) checkSpreadable() {
	for _, t := range p.plan.Tables {
		if t.Source.Lock != nil && padded(t.Source, nil) {
			p.refuse("a locking clause cannot be applied to the nullable side of an outer join", "Name the tables to lock with OF.")
		}
	}
	for _, q := range p.Statement.Queries {
		for _, ref := range q.Refs {
			if t := p.tables[ref.Column.Source]; systemColumn(ref) == "ctid" && t.Distribution != nil {
				p.refuse(fmt.Sprintf("ctid does not identify a row of %s, which is distributed", t.Name),
					"Use the table's primary key, or fix its distribution key to one value.")
			}
		}
	}
}

// dropUnreadCTEs removes those that PostgreSQL would not run, since a target may lack their tables.
func (p *planner) dropUnreadCTEs() {
	for _, q := range p.Statement.Queries {
		if q.CTE != nil && q.CTE.Readers == nil && q.Select != nil {
			q.CTE.Remove()
			p.gone[q] = true
		}
	}
}

// stream plans a query whose rows need no more work than interleaving, and reports whether it is one.
func (p *planner) stream(q *parser.Query, spread *Spread) bool {
	if q.Select == nil || q.Node != p.Statement.Tree || p.AtHome {
		p.obstacle = "the statement itself runs at home"
		return false
	}
	if p.Unstreamed {
		p.obstacle = "a READ COMMITTED block checks the rows that it has shipped before it gives any"
		return false
	}
	if q.Select.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES {
		p.obstacle = "WITH TIES compares rows of different targets"
		return false
	}
	route, order, limit := p.placeSorted(q)
	spread.Route, spread.Order, spread.Limit = route, order, limit
	return route != nil
}
