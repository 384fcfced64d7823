package session

// txState is the transaction as the client sees it. Discarding messages until Sync is the protocol's state, not this.
type txState uint8

const (
	txIdle     txState = iota
	txImplicit         // no BEGIN; ends at Sync or at the end of a simple Query (both evSync)
	txOpen
	txFailed
)

type event uint8

const (
	evStatement event = iota
	evError
	evSync
	evBegin
	evCommit
	evRollback
	evSavepoint // SAVEPOINT or RELEASE
	evRollbackTo
)

type effect uint8

const (
	doContinue effect = iota
	doCommit
	doRollback
	doAbort      // release the databases' locks now, as PostgreSQL does
	doReject     // 25P02
	doNeedsBlock // 25P01
)

// next returns the state after e and what the session must do. A failed commit leaves it idle.
func (s txState) next(e event) (txState, effect) {
	explicit := s == txOpen || s == txFailed
	switch {
	case e == evError && explicit:
		return txFailed, doAbort
	case e == evError, e == evRollback, e == evCommit && s == txFailed:
		return txIdle, doRollback
	case (e == evSavepoint || e == evRollbackTo) && !explicit:
		return s, doNeedsBlock
	case e == evRollbackTo:
		return txOpen, doContinue
	case s == txFailed && e != evSync:
		return txFailed, doReject
	case e == evCommit, e == evSync && s == txImplicit:
		return txIdle, doCommit
	case e == evBegin:
		return txOpen, doContinue // takes over the work of an implicit transaction
	case e == evStatement && s == txIdle:
		return txImplicit, doContinue
	}
	return s, doContinue
}
