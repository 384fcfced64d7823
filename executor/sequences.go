package executor

import (
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
)

var errLastValAndDraw = sqlerr.Unsupported("lastval() cannot follow the sequences of several databases within one statement",
	"Use currval or RETURNING, or call lastval() in a statement that draws from no sequence, not even by a default.")

// useSequences tells the session which of a database's sequences the statement may change.
func (e *execution) useSequences(db mapping.Database, conn *pool.Conn) error {
	s := e.session
	if e.query == nil || e.query.Plan.Effects.RunsCode {
		const anySequence, mayDraw = "", true
		return s.ChangeSequence(db, conn, anySequence, mayDraw)
	}
	effects := &e.query.Plan.Effects
	if effects.CurrVal || effects.LastVal {
		s.UseSequences(db, conn)
	}
	for _, change := range effects.SequenceChanges {
		if change.Owner.Has(db) {
			if err := s.ChangeSequence(db, conn, change.Name, change.Draws); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetchSequenceValues fetches the values of the statement's calls of currval and lastval that are another database's.
func (e *execution) fetchSequenceValues() (err error) {
	effects := &e.query.Plan.Effects
	if !effects.LastVal && !effects.CurrVal || e.dryRun {
		return nil
	}
	e.session.AskSequences()
	e.currVals = nil
	for _, call := range effects.Fetched {
		value, err := e.session.CurrVal(call.Owner, call.Sequence.Name)
		if err != nil {
			return err
		}
		e.currVals = append(e.currVals, value)
	}
	if !effects.LastVal {
		return nil
	}
	if e.lastVal, err = e.session.LastVal(); err != nil {
		return err
	}
	var drawn mapping.Set
	for _, change := range effects.SequenceChanges {
		if change.Draws {
			drawn = drawn.Union(change.Owner)
		}
	}
	// The answer would depend on which call comes first.
	if !mapping.SetOf(mapping.Home).Covers(drawn) || e.lastVal != nil && (!drawn.Empty() || effects.MayWrite) {
		return errLastValAndDraw
	}
	return nil
}
