package executor

import (
	"errors"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
)

// spread runs a statement that no one database can: first its gathers, and then the rest over their rows.
func (e *execution) spread() (Rows, error) {
	if rows, handled, err := e.relayCall(); handled {
		return rows, err
	}
	for guesses := 1; ; guesses++ {
		rows, err := e.trySpread()
		if !errors.Is(err, errWrongGuess) {
			return rows, err
		}
		e.closeArrays()
		e.limits, e.gathered = nil, 0
		if guesses == maxGuesses {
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
	err = e.gather(gathers, databasesRead(spread, gathers, final))
	e.meterGathered()
	if err != nil {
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
	return e.runOn(final.Nth(0), &request, routerText)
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
		settled[i] = settled[i] || resolved[i].Len() == 1
		if settled[i] {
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

// databasesRead returns the databases whose tables a spread reads or writes, given where its gathers and its rest run.
func databasesRead(spread *planner.Spread, gathers []mapping.Set, final mapping.Set) mapping.Set {
	dbs := final.Intersect(spread.Route.Reads())
	for i, g := range spread.Gathers {
		dbs = dbs.Union(gathers[i].Intersect(g.Reads()))
	}
	return dbs
}
