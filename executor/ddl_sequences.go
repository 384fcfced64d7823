package executor

import (
	"fmt"

	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// runGuardingSequences runs a statement, which fails if it has set home's retired copy of a target's sequence.
// PostgreSQL has no hook in setval, and a narrower range would show in dumps, so the copies are checked afterwards.
func (e *execution) runGuardingSequences() (Rows, error) {
	s, effects := e.session, &e.st.Program.Effects
	if !effects.Sequences && !effects.MayWrite || effects.ChangesLayout || effects.Standalone ||
		len(s.Layout.Relations) == 0 || !ddl.SetsSequence(e.st.Text) {
		return e.run()
	}
	s.OpenBlock()
	rows, err := e.run()
	if err != nil {
		return nil, err
	}
	return &sequenceGuard{Rows: rows, session: s}, nil
}

type sequenceGuard struct {
	Rows
	session *session.Session
}

func (g *sequenceGuard) Next() (wire.Frame, error) {
	frame, err := g.Rows.Next()
	if frame != nil || err != nil || !g.session.Enlisted().Has(mapping.Home) {
		return frame, err
	}
	return nil, g.session.Consult(func(conn *pool.Conn) error {
		names, err := conn.Call("SELECT shunt.retire_revived()")
		if err != nil || len(names) == 0 {
			return err
		}
		return sqlerr.Unsupported(fmt.Sprintf("a sequence that is on a target cannot be set at home: %s", names),
			"Send ALTER SEQUENCE, or SELECT setval with a constant name, as a statement of its own.")
	})
}
