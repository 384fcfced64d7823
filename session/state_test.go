package session

import "testing"

func TestEveryStateWithEveryEvent(t *testing.T) {
	type step struct {
		state txState
		do    effect
	}
	needsBlock := func(s txState) step { return step{s, doNeedsBlock} }
	rejected, open, committed, rolledBack := step{txFailed, doReject}, step{txOpen, doContinue}, step{txIdle, doCommit}, step{txIdle, doRollback}
	for e, want := range map[event][4]step{ // from txIdle, txImplicit, txOpen and txFailed
		evStatement:  {{txImplicit, doContinue}, {txImplicit, doContinue}, open, rejected},
		evError:      {rolledBack, rolledBack, {txFailed, doAbort}, {txFailed, doAbort}},
		evSync:       {{txIdle, doContinue}, committed, open, {txFailed, doContinue}},
		evBegin:      {open, open, open, rejected},
		evCommit:     {committed, committed, committed, rolledBack},
		evRollback:   {rolledBack, rolledBack, rolledBack, rolledBack},
		evSavepoint:  {needsBlock(txIdle), needsBlock(txImplicit), open, rejected},
		evRollbackTo: {needsBlock(txIdle), needsBlock(txImplicit), open, open},
	} {
		for from, want := range want {
			if state, do := txState(from).next(e); (step{state, do}) != want {
				t.Errorf("state %d with event %d gave %v, want %v", from, e, step{state, do}, want)
			}
		}
	}
}
