package compiler

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// query compiles a statement that is planned. A write that cannot be spread as it is written is restated, and planned once more.
func (c *compilation) query(tree *pg.Node) (*Program, error) {
	description, err := c.examine(tree)
	if err != nil {
		return nil, err
	}
	c.description = &description
	c.createsTable = intoClause(tree) != nil
	clockTypes, err := c.typeClockStrings(tree, description.Params)
	if err != nil {
		return nil, err
	}
	var point *Point
	query, err := c.planWithFallback(func() (*parser.Statement, error) {
		statement, err := c.bind(tree)
		tree = nil // planning changes the tree, so another try must parse anew
		if err == nil {
			point = pointOf(statement, description.Params)
		}
		return statement, err
	})
	if err != nil {
		return nil, err
	}
	query.Point, query.ClockTypes = point, clockTypes
	query.Plan.Denial = c.checkPrivileges(query.Plan)
	p := &Program{Action: query, Description: c.description, Effects: Effects{Effects: query.Plan.Effects}}
	if into := intoClause(query.Plan.Statement.Tree); into != nil {
		query.Creation = ddl.Creation(into.Rel)
		p.Effects.Defines, p.Effects.Writes, p.Effects.ChangesSession = true, true, true
		p.Effects.Temporary = query.Creation.Temporary
	}
	p.Effects.CallsOut = c.stages != nil
	query.Copies = query.Plan.Statement.Tree.GetCopyStmt() != nil
	if query.Plan.Refusal != nil && query.Plan.Effects.Writes && !query.refusedForForeignKey {
		if err := c.restate(query); err != nil {
			return nil, err
		}
	}
	if query.Plan.Refusal != nil && query.Plan.KeyChange != nil {
		if query.InPlace, err = c.inPlace(); err != nil {
			return nil, err
		}
	}
	p.pins = c.pin(c.pinned)
	// The watcher misses a membership that is revoked and granted again between two of its polls, so no denial is kept for good.
	if c.estimated || query.Plan.Denial != nil {
		p.expires = time.Now().Add(EstimateLifetime)
	}
	return p, nil
}

// examine lifts the literals out of the statement's tree, has home describe it, and finds out which of its names are known already.
func (c *compilation) examine(tree *pg.Node) (wire.Description, error) {
	c.pinned = parser.Lift(tree, c.Shape)
	keys := parser.NamesIn(queryIn(tree))
	description, stamps, err := c.Home.Examine(c.shortText, c.Types, keys)
	// The whole text may have an earlier error than the short one, and gives the right position.
	if err != nil && sqlerr.From(err).Position > 0 && len(c.shortText) < len(c.Shape.Text) {
		description, stamps, err = c.Home.Examine(c.Shape.Text, c.Types, keys)
	}
	if err == nil {
		c.names = c.newCachedCatalog(keys, stamps)
	}
	return description, err
}

// bind binds the examined tree of the statement, or if it is given none, one that it parses anew.
func (c *compilation) bind(tree *pg.Node) (*parser.Statement, error) {
	if tree == nil {
		trees, _, _ := parser.ParseBulk(c.Shape) // it parsed before
		tree = trees[0]
		parser.Lift(tree, c.Shape)
	}
	statement, err := c.rebind(tree)
	if err == nil {
		statement, err = c.stageCalls(statement)
	}
	if err != nil {
		return nil, err
	}
	return c.hideTwins(statement)
}

func (c *compilation) rebind(tree *pg.Node) (*parser.Statement, error) {
	return parser.Bind(tree, queryIn(tree), c.Shape, c.names, func(view *catalog.Relation) bool {
		isRouters := sessionDefinitions[view.Name] != "" || activityDefinitions[view.Name] != ""
		return isRouters || planner.Expands(c.Layout, view) || c.callsStandIn(view)
	})
}

func (c *compilation) input(statement *parser.Statement) planner.Input {
	return planner.Input{
		Statement: statement, Layout: c.Layout, Statistics: c.Statistics,
		Floor: c.Floor, AtHome: c.createsTable, Stages: c.stages,
		Defers: c.Scope.Form == Likely && !c.restated, Unstreamed: c.Scope.Form == Guessing,
	}
}

// restate gives a refused write a second plan, or else the better reason for its refusal.
func (c *compilation) restate(query *Query) error {
	var verb string
	c.restated = true
	restated, err := c.planWithFallback(func() (*parser.Statement, error) {
		statement, err := c.bind(nil)
		if err == nil {
			verb, err = planner.Restate(c.input(statement))
		}
		if err != nil {
			return nil, err
		}
		return c.rebind(statement.Tree)
	})
	switch {
	case err != nil && sqlerr.From(err).Code != pgerrcode.FeatureNotSupported:
		return err
	case err != nil:
		query.Plan.Refusal = err
	case restated.Plan.Refusal == nil:
		restated.Verb = verb
		query.Restated = restated
	}
	return nil
}

// planWithFallback plans a statement with every rule. If home rejects the SQL that comes of that, it plans it again
// with nothing shipped, and then with no rule at all. If that fails too, the statement can only be relayed.
func (c *compilation) planWithFallback(bind func() (*parser.Statement, error)) (*Query, error) {
	for floor, oneWave := c.Floor, c.Scope.Form == OneWave; ; {
		statement, err := bind()
		if err != nil {
			return nil, err
		}
		in := c.input(statement)
		in.Floor, in.OneWave = floor, oneWave
		plan, err := planner.New(in)
		if err != nil {
			return nil, err
		}
		c.pinned = append(c.pinned, statement.Pinned...)
		c.estimated = c.estimated || plan.Estimated
		activity := showsActivity(statement)
		script, err := c.writeScript(plan, activity)
		switch {
		case err != nil && floor == "" && !oneWave && plan.Estimated:
			oneWave = true
			continue
		case err != nil && floor == "":
			floor = "the targets' part could not be written as SQL: " + sqlerr.From(err).Message
			continue
		case err != nil:
			if len(c.shortText) < len(c.Shape.Text) { // the fault may be the client's, in a part that home has not seen
				if _, own := c.Home.Describe(c.Shape.Text, c.Types); own != nil {
					return nil, own
				}
			}
			if err = clientError(err); plan.Spread == nil || sqlerr.From(err).Code != pgerrcode.FeatureNotSupported {
				return nil, err
			}
			plan.Spread, plan.Refusal = nil, err
		}
		query := &Query{Plan: plan, Script: script, ShowsActivity: activity}
		return query, c.checkForeignKeys(query)
	}
}

// writeScript writes a plan's SQL, and has home check that it gives the columns that the client's statement does.
func (c *compilation) writeScript(plan *planner.Plan, activity bool) (*rewrite.Script, error) {
	showsSession := slices.ContainsFunc(plan.Tables, func(t *planner.Table) bool { return slices.Contains(sessionSources, t.Name) })
	asksSequences := plan.Effects.LastVal || plan.Effects.CurrVal
	if asksSequences {
		rewriteSequenceCalls(plan)
	}
	script, err := rewrite.New(plan, c.description.Params, typer{c}, c.restated || activity || showsSession || asksSequences)
	if err != nil || plan.Spread == nil || script.Rows != nil && script.Steps == nil {
		return script, err
	}
	sql, err := c.sample(script.Final)
	if err != nil {
		return script, err
	}
	got, err := c.Home.Describe(sql, script.Params)
	if err != nil {
		return script, err
	}
	if script.Merge != nil {
		got.Columns = got.Columns[:len(got.Columns)-len(script.Merge.Keys)]
	}
	if !slices.EqualFunc(got.Columns, c.description.Columns, func(a, b wire.Column) bool { return a.Type == b.Type }) {
		return script, errors.New("its result would have other types")
	}
	return script, nil
}

// clientError passes on an error that the client's own statement would have met. Any other comes of the rewritten SQL,
// and is reported as the router's limitation.
func clientError(err error) error {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok &&
		(!pgerrcode.IsSyntaxErrororAccessRuleViolation(cause.Code) || cause.Code == pgerrcode.InsufficientPrivilege) {
		withoutPosition := *cause
		withoutPosition.Position = 0
		return &withoutPosition
	}
	return sqlerr.Unsupported(fmt.Sprintf("the router cannot split this statement: %s", sqlerr.From(err).Message),
		"Give its tables distinct aliases and list its columns by name, or keep its tables on one target.")
}

// intoClause returns the table that a statement creates for its query's rows, or nil.
func intoClause(tree *pg.Node) *pg.IntoClause {
	for s := tree.GetSelectStmt(); s != nil; s = s.Larg {
		if s.IntoClause != nil {
			return s.IntoClause
		}
	}
	return tree.GetCreateTableAsStmt().GetInto()
}
