package compiler

import "github.com/pgshunt/pgshunt/planner"

// Effects is what running a statement may do besides giving rows.
type Effects struct {
	planner.Effects
	// Defines is true for DDL, and Temporary if that surely concerns only temporary objects.
	Defines, Temporary bool
	// Standalone is true if it cannot run in a transaction block.
	Standalone bool
	// CallsOut is true if it calls PL/Proxy functions, which commit by themselves.
	CallsOut bool
}

// LeavesRows reports whether p changes and locks no row in its transaction.
func (p *Program) LeavesRows() bool {
	query := p.Query()
	return !p.Effects.Writes && !p.Effects.MayWrite && (query == nil || !query.Plan.Locks())
}

// LeavesNoTrace reports whether p leaves the session and the sequences as they are, too.
func (p *Program) LeavesNoTrace() bool {
	return p.LeavesRows() && !p.Effects.ChangesSession && !p.Effects.Sequences
}

// OnlyReads reports whether p is a plain query that LeavesRows. A PL/Proxy call may write outside the transaction.
func (p *Program) OnlyReads() bool {
	query := p.Query()
	return query != nil && !query.Copies && !p.Effects.CallsOut && p.LeavesRows()
}

// Repeatable reports whether p can be given up and run again, with no effect left of the first run.
func (p *Program) Repeatable() bool { return p.OnlyReads() && p.LeavesNoTrace() }

// EndsFailure reports whether p may run in a failed transaction.
func (p *Program) EndsFailure() bool {
	switch a := p.Action.(type) {
	case *Transaction:
		return a.Verb == Commit || a.Verb == Rollback || a.Verb == RollbackTo
	case *Empty:
		return true
	}
	return false
}

// MayGiveRows reports whether p is one whose columns, if it has any, depend on the session.
func (p *Program) MayGiveRows() bool {
	switch a := p.Action.(type) {
	case *Utility:
		return a.Rows
	case *Fetch:
		return !a.Moves
	case *Execute:
		return true
	}
	return false
}
