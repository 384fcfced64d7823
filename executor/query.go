package executor

import (
	"math/rand/v2"
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
)

// relayChoice returns the databases that can each run the whole statement. If there are none, it has a Spread.
func (e *execution) relayChoice() (mapping.Set, error) {
	plan := e.query.Plan
	choice, err := plan.Relay(e)
	if plan.CurrentOf != "" && !e.dryRun {
		choice, e.err = e.cursorsDatabase(plan.CurrentOf)
		choice = choice.Intersect(plan.Whole)
	}
	switch {
	case e.err != nil:
		return choice, e.err
	case err != nil:
		return choice, &unsentError{err}
	case choice.Empty() && plan.Deferred:
		if err := e.switchForm(compiler.Complete); err != nil {
			return choice, err
		}
		return e.relayChoice()
	case choice.Empty() && plan.KeyChange != nil && !e.dryRun: // changeKeys chooses its form
	case choice.Empty() && e.query.Restated != nil:
		if err := e.switchTo(e.query.Restated); err != nil {
			return choice, err
		}
		return e.relayChoice()
	case choice.Empty() && plan.Spread == nil:
		return choice, plan.Refusal
	}
	return choice, nil
}

// switchTo goes on with another form of a write.
func (e *execution) switchTo(form *compiler.Query) error {
	e.query = form
	e.evaluatedValues, e.computed = nil, nil
	if err := e.fetchSequenceValues(); err != nil {
		return err
	}
	return e.computeAtHome()
}

// continueWith goes on with the plan of another text, which means the same in this execution.
func (e *execution) continueWith(text []byte) error {
	st := &Statement{Declared: e.st.Known().Params}
	if err := e.Scan(st, text); err != nil {
		return err
	}
	if err := e.compile(st, e.st.Program.Scope); err != nil {
		return err
	}
	e.st, e.query = st, st.Program.Query()
	return nil
}

func (e *execution) runQuery() (Rows, error) {
	if denial := e.query.Plan.Denial; denial != nil {
		return nil, &unsentError{denial}
	}
	if err := e.resolveSequenceNames(); err != nil {
		return nil, err
	}
	if err := e.resolveClockStrings(); err != nil {
		return nil, err
	}
	if err := e.resolveClockParams(); err != nil {
		return nil, err
	}
	if err := e.fetchSequenceValues(); err != nil {
		return nil, err
	}
	if err := e.findUnnamedSettings(); err != nil {
		return nil, err
	}
	if err := e.askTargetsForCatalog(); err != nil {
		return nil, err
	}
	if err := e.readVisibleRoles(); err != nil {
		return nil, err
	}
	if err := e.computeAtHome(); err != nil {
		return nil, err
	}
	return e.dispatch()
}

// dispatch runs a query once the values that it needs beforehand are known.
func (e *execution) dispatch() (Rows, error) {
	choice, err := e.relayChoice()
	if err == nil && choice.Empty() && e.query.Plan.KeyChange != nil {
		return e.changeKeys(e.query.Plan.KeyChange)
	}
	if err == nil {
		err = e.avoidStrays()
	}
	if err == nil {
		err = e.takeCopyLocks()
	}
	switch {
	case err != nil:
		return nil, err
	case e.query.Verb != "":
		return e.runWithVerb(choice)
	case choice.Empty():
		return e.spread()
	case e.query.Plan.Rotates:
		return e.relay(e.engine.nextRoundRobin(choice.Prefer(e.session.Enlisted())))
	}
	return e.relay(e.choose(choice, mapping.Set{}))
}

// choose picks one of some equivalent databases. It prefers one that is up, then one that the statement or the transaction
// uses anyway, and otherwise picks at random.
func (e *execution) choose(choice, used mapping.Set) mapping.Database {
	if choice.Len() == 1 {
		return choice.Nth(0)
	}
	choice = e.prefer(choice, used)
	return choice.Nth(rand.IntN(choice.Len()))
}

func (e *execution) prefer(choice, used mapping.Set) mapping.Set {
	return choice.Prefer(e.session.Layout.Up).Prefer(used).Prefer(e.session.Enlisted())
}

// callsAny reports whether a statement calls a function that may be one for which match is true.
func callsAny(plan *planner.Plan, match func(*catalog.Overload) bool) bool {
	return slices.ContainsFunc(plan.Statement.Calls, func(c *parser.Call) bool { return c.Any(match) })
}

func callsVolatile(plan *planner.Plan) bool { return callsAny(plan, (*catalog.Overload).Volatile) }
