package session

import (
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// WarnInPipeline warns, as home would, that a statement of the extended protocol needs a block. The databases cannot
// tell, since the router gives them one for a pipeline. From version 18, only a pipeline's first statement is outside one.
func (s *Session) WarnInPipeline(verb string) {
	if s.tx.state != txImplicit || !s.tx.block {
		return
	}
	first := s.tx.enlisted.Empty() && s.tx.deferredSets == nil && len(s.tx.journal) == 1
	if first || s.HomeVersion() < 18 {
		s.warn(pgerrcode.NoActiveSQLTransaction, sqlerr.From(ErrNeedsBlock(verb)).Message)
	}
}
