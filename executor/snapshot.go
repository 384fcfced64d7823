package executor

import (
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
)

// shareSnapshot sees to it that all of a statement's reads on a database share one snapshot.
// If the plan reads one in several waves and the transaction cannot allow that, it takes a plan that does not.
func (e *execution) shareSnapshot() error {
	effects := &e.st.Program.Effects
	if !e.query.Script.Revisits || e.session.HoldSnapshots(!effects.Writes && !effects.MayWrite && !e.query.Plan.Locks(), e.dry) {
		return nil
	}
	oneWave, scope := *e.st, e.st.Program.Scope
	scope.OneWave = true
	if err := e.compile(&oneWave, scope); err != nil {
		return err
	}
	e.st, e.query, e.keys = &oneWave, oneWave.Program.Action.(*compiler.Query), nil
	return nil
}

// align is called before a statement reads or writes the tables of some databases. Each transaction
// commits in one database, so their snapshots cannot disagree about any.
func (e *execution) align(mapping.Set) error { return nil }
