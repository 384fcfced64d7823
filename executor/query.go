package executor

import (
	"errors"
	"math/rand/v2"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/stats"
)

// relayChoice returns the databases that can each run the whole statement. If there are none, it has a Spread.
func (e *execution) relayChoice() (mapping.Set, error) {
	plan := e.query.Plan
	choice, err := plan.Relay(e)
	if plan.CurrentOf != "" && !e.dry {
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
	case choice.Empty() && plan.KeyChange != nil && !e.dry: // changeKeys chooses its form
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
	e.query, e.keys, e.computed = form, nil, nil
	if err := e.askSequences(); err != nil {
		return err
	}
	return e.compute()
}

func (e *execution) runQuery() (Rows, error) {
	if denial := e.query.Plan.Denial; denial != nil {
		return nil, &unsentError{denial}
	}
	if err := e.resolveClockParams(); err != nil {
		return nil, err
	}
	if err := e.askSequences(); err != nil {
		return nil, err
	}
	if err := e.findSettings(); err != nil {
		return nil, err
	}
	if err := e.askTargetsForCatalog(); err != nil {
		return nil, err
	}
	if err := e.readObserved(); err != nil {
		return nil, err
	}
	if err := e.compute(); err != nil {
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
		return e.retagged(choice)
	case choice.Empty():
		return e.spread()
	case e.query.Plan.Rotates:
		return e.relay(e.engine.nextRoundRobin(choice.Prefer(e.session.Enlisted())))
	}
	return e.relay(e.choose(choice, mapping.Set{}))
}

// choose picks one of some databases that are all as good: one that the statement or the transaction uses anyway, or else any.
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

// relayRequest returns the request for the whole statement: the client's own text, if that means the same there.
func (e *execution) relayRequest(db mapping.Database) (r backend.Request, verbatim bool, err error) {
	script := e.query.Script
	if !script.Reworded.Has(db) && (!script.Clock || e.session.OwnsClock(db)) {
		r, err = e.original(db)
		return r, true, err
	}
	template, err := script.Relay()
	if err != nil {
		return r, false, err
	}
	r, err = e.request(db, template)
	r.Results, r.Simple = e.Results, e.Simple && r.Params == nil
	return r, false, err
}

func (e *execution) relay(db mapping.Database) (Rows, error) {
	e.Meter.Planned(stats.Relay)
	request, verbatim, err := e.relayRequest(db)
	if err != nil {
		return nil, err
	}
	if verbatim && e.query.Point != nil && e.prefix == nil {
		return e.relayPoint(db, &request)
	}
	if verbatim {
		request.Plan = e.planKey(false)
	}
	request.Simple = request.Simple || e.query.Copies
	return e.single(db, &request, verbatim)
}

// resolve returns the databases for each of a spread's gathers, and for what is left of the statement.
func (e *execution) resolve(spread *planner.Spread) (gathers []mapping.Set, final mapping.Set, err error) {
	routes := []*planner.Route{spread.Route}
	for _, g := range spread.Gathers {
		routes = append(routes, g.Route)
	}
	var used mapping.Set
	resolved, settled := make([]mapping.Set, len(routes)), make([]bool, len(routes))
	for i, route := range routes {
		if resolved[i], settled[i], err = route.Resolve(e); err != nil {
			return nil, final, &unsentError{err}
		}
		if settled[i] = settled[i] || resolved[i].Len() == 1; settled[i] {
			used = used.Union(resolved[i])
		}
	}
	for i := range routes {
		if !settled[i] {
			resolved[i] = mapping.SetOf(e.choose(resolved[i], used))
			used = used.Union(resolved[i])
		}
	}
	return resolved[1:], resolved[0], e.err
}

// reads returns the databases whose tables a spread reads or writes, given where its gathers and its rest run.
func reads(spread *planner.Spread, gathers []mapping.Set, final mapping.Set) mapping.Set {
	dbs := final.Intersect(spread.Route.Reads())
	for i, g := range spread.Gathers {
		dbs = dbs.Union(gathers[i].Intersect(g.Reads()))
	}
	return dbs
}

// chooseWaves decides between a plan of several waves and one of one. A write on targets has no such choice.
func (e *execution) chooseWaves() error {
	if e.query.Plan.WritesTargets() {
		return nil
	}
	return e.shareSnapshot()
}

func (e *execution) spread() (Rows, error) {
	if rows, err := e.relayCall(); rows != nil || err != nil {
		return rows, err
	}
	for guesses := 1; ; guesses++ {
		rows, err := e.trySpread()
		if !errors.Is(err, errWrongGuess) {
			return rows, err
		}
		e.closeArrays()
		if e.limits, e.gathered = nil, 0; guesses == maxGuesses {
			if err := e.switchForm(compiler.OneWave); err != nil {
				return nil, err
			}
		}
	}
}

func (e *execution) trySpread() (Rows, error) {
	if err := e.chooseWaves(); err != nil {
		return nil, err
	}
	spread := e.query.Plan.Spread
	e.Meter.Planned(e.spreadKind(spread))
	alone := !e.session.InBlock()
	if e.st.Program.Effects.Writes {
		e.session.OpenBlock()
	}
	if err := e.readLimits(); err != nil {
		return nil, err
	}
	gathers, final, err := e.resolve(spread)
	if err != nil {
		return nil, err
	}
	if alone && final.Len() > 1 {
		if err := e.serializeWrite(spread.Route.Write); err != nil {
			return nil, err
		}
	}
	if err := e.awaitKeyChanges(); err != nil {
		return nil, err
	}
	err = e.gather(gathers, reads(spread, gathers, final))
	if e.meterGathered(); err != nil {
		return nil, err
	}
	defer e.closeArrays()
	switch {
	case spread.Route.Write != nil:
		return e.write(spread.Route.Write, final)
	case spread.Route.Anchor != nil:
		return e.fanOut(spread, final)
	}
	request, err := e.request(final.Nth(0), e.query.Script.Final)
	if err != nil {
		return nil, err
	}
	request.Results = e.Results
	return e.single(final.Nth(0), &request, false)
}
