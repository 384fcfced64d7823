package server

import (
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// open starts a statement. One that ends the transaction ends the portals first. One that
// writes starts them, so that they do not see the write, and so does a savepoint, which they must outlast.
func (c *client) open(st *executor.Statement, opts executor.Options) (executor.Rows, error) {
	if p := c.portals[""]; len(c.portals) == 0 || len(c.portals) == 1 && p != nil && p.state == portalFinished && !st.Control {
		return c.executor.Open(st, opts)
	}
	if err := c.executor.Prepare(st); err != nil {
		return nil, err
	}
	c.executor.Identify(st)
	t, _ := st.Program.Action.(*compiler.Transaction)
	switch effects := &st.Program.Effects; {
	case t != nil && (t.Verb == compiler.Commit || t.Verb == compiler.Rollback):
		c.ClosePortals(0)
	case t != nil && t.Verb == compiler.Savepoint, (effects.Writes || effects.MayWrite) && (!opts.Alone || c.session.InBlock()):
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
