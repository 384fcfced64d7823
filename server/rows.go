package server

import (
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// open starts a statement, after dealing with the other portals. COMMIT and ROLLBACK close them. A write
// starts those that are only bound, so that they do not see it. So does SAVEPOINT, so that they survive ROLLBACK TO.
func (c *client) open(st *executor.Statement, opts executor.Options) (executor.Rows, error) {
	unnamed := c.portals[""]
	onlyUnnamedFinished := len(c.portals) == 1 && unnamed != nil && unnamed.state == portalFinished
	if len(c.portals) == 0 || onlyUnnamedFinished && !st.Control {
		return c.executor.Open(st, opts)
	}
	if err := c.executor.Prepare(st); err != nil {
		return nil, err
	}
	c.executor.Identify(st)
	t, _ := st.Program.Action.(*compiler.Transaction)
	writes := st.Program.Effects.Writes || st.Program.Effects.MayWrite
	switch {
	case t != nil && (t.Verb == compiler.Commit || t.Verb == compiler.Rollback):
		c.ClosePortals(0)
	case t != nil && t.Verb == compiler.Savepoint, writes && (!opts.Alone || c.session.InBlock()):
		if err := c.startBoundPortals(); err != nil {
			return nil, err
		}
	}
	return c.executor.Open(st, opts)
}

// sendRows sends up to limit rows, or all if that is zero, and reports whether it reached the end.
func (c *client) sendRows(rows executor.Rows, limit int) (sent int, ended bool, err error) {
	for ; limit == 0 || sent < limit; sent++ {
		row, err := rows.Next()
		if row == nil || err != nil {
			return sent, true, err
		}
		if _, err := c.out.Write(row); err != nil {
			return sent, true, sqlerr.New(pgerrcode.ConnectionFailure, "the client has gone", "")
		}
		c.meter.Gave()
		if err := c.session.Canceled(); err != nil && c.session.InBlock() {
			return sent, true, err
		}
	}
	return sent, false, nil
}

func (c *client) complete(tag []byte) {
	if len(tag) == 0 {
		c.out.Empty(wire.EmptyQueryResponse)
	} else {
		c.out.Begin(wire.CommandComplete).Text(tag).End()
	}
}
