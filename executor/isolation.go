package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/session"
)

// shareSnapshot makes all of a statement's reads on a database share one snapshot. If the plan reads a database in several
// waves and the transaction cannot hold a snapshot, it switches to a form that reads each database in one request.
func (e *execution) shareSnapshot() error {
	if !e.query.Script.Revisits {
		return nil
	}
	if e.session.CanHoldSnapshots(e.st.Program.LeavesRows()) {
		if !e.dryRun {
			e.session.HoldSnapshots()
		}
		return nil
	}
	if e.mayGuess() {
		if err := e.switchForm(compiler.Guessing); err != nil || e.query.Plan.Spread != nil && !e.query.Script.FinalRevisits {
			return err
		}
	}
	return e.switchForm(compiler.OneWave)
}

// align is called before a statement reads or writes the tables of some databases, so that it sees each commit whole.
func (e *execution) align(reads mapping.Set) error {
	switch {
	case e.st.Program.Effects.Writes:
		return e.session.Align(reads, session.Writing)
	case !e.st.Program.LeavesNoTrace():
		return e.session.Align(reads, session.Locking)
	}
	return e.session.Align(reads, session.Pure)
}

// usesTables reports whether running the statement itself on a database counts towards the transaction's isolation.
// Settings, DDL and questions about home's catalogs do not.
func (e *execution) usesTables(db mapping.Database) bool {
	effects := &e.st.Program.Effects
	switch {
	case effects.MayWrite:
		return true
	case effects.Defines, effects.ChangesLayout:
		return false
	case e.query == nil:
		return effects.Writes
	}
	return slices.ContainsFunc(e.query.Plan.Tables, func(t *planner.Table) bool {
		return t.Candidates.Has(db) && !slices.Contains(catalogSchemas, t.Name.Schema)
	})
}

var catalogSchemas = []string{"pg_catalog", "information_schema", "shunt"}

// chooseWaves decides between a plan of several waves and one of one. A write on targets has no such choice.
func (e *execution) chooseWaves() error {
	if e.query.Plan.WritesTargets() {
		return nil
	}
	return e.shareSnapshot()
}
