package executor

import (
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// withoutHome returns a program for a statement that cannot be compiled because home is down, or nil.
func (x *Executor) withoutHome(st *Statement, types []uint32, scope compiler.Scope) *compiler.Program {
	since := x.session.Layout.Defined
	if st.Program != nil && st.Program.CorrectIn(scope, since) {
		return st.Program
	}
	return x.engine.Compiler.Outdated(&st.Shape, types, scope, since)
}

// harmless reports whether a program is a query that can be given up and run again without a trace.
func harmless(p *compiler.Program) bool {
	return p.OnlyReads() && !p.Effects.ChangesSession && !p.Effects.Sequences
}

// copiesRead returns the targets among which a query chooses for its copied tables.
func copiesRead(p *compiler.Program) (targets mapping.Set) {
	for _, t := range p.Action.(*compiler.Query).Plan.Tables {
		if t.Distribution == nil && t.Candidates.Len() > 1 {
			targets = targets.Union(t.Candidates)
		}
	}
	return targets.Minus(mapping.SetOf(mapping.Home))
}

// disconnected reports whether an error says only that a database could not be reached, or no longer.
func disconnected(err error) bool {
	code := sqlerr.From(err).Code
	return code == pgerrcode.ConnectionFailure || code == pgerrcode.SQLClientUnableToEstablishSQLConnection
}
