package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

var errLastValAndDraw = sqlerr.Unsupported("lastval() cannot follow the sequences of several databases within one statement",
	"Use currval or RETURNING, or call lastval() in a statement that draws from no sequence, not even by a default.")

// drawn returns the databases in which the statement calls nextval, by a default or otherwise.
func (e *execution) drawn() (dbs mapping.Set) {
	for _, call := range e.query.Plan.Statement.Calls {
		if !call.Is(catalog.Sequence) || call.Name == "currval()" || call.Name == "setval()" {
			continue
		}
		owner := mapping.SetOf(mapping.Home)
		if call.Sequence != nil {
			if placed := planner.Placed(e.session.Layout, call.Sequence.Name); placed != nil {
				owner = placed.Copies
			}
		}
		dbs = dbs.Union(owner)
	}
	return dbs
}

// mayDraw reports whether the statement may change what lastval gives in a database. A user's code may.
func (e *execution) mayDraw(db mapping.Database) bool {
	return e.query == nil || e.st.Program.Effects.ChangesSession || e.drawn().Has(db)
}

// readLastVal fetches lastval for the statement, which calls it at home, if the last sequence was a target's.
func (e *execution) readLastVal() error {
	if !e.query.Plan.Effects.LastVal {
		return nil
	}
	s, drawn := e.session, e.drawn()
	last := s.LastSequence()
	callsCode := slices.ContainsFunc(e.query.Plan.Statement.Calls, func(call *parser.Call) bool { return call.Any((*catalog.Overload).Writes) })
	switch {
	case last == mapping.Home && mapping.SetOf(mapping.Home).Covers(drawn):
		return nil
	case !drawn.Empty() || callsCode: // the answer depends on which call comes first
		return errLastValAndDraw
	}
	conn, err := s.Conn(last)
	if err != nil {
		return err
	}
	s.UseSequences(last, conn, false)
	e.lastVal, err = conn.Call("SELECT pg_catalog.lastval()::pg_catalog.text")
	return err
}
