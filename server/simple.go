package server

import (
	"bytes"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

var errMalformed = sqlerr.New(pgerrcode.ProtocolViolation, "invalid message format", "")

// query runs a simple query, whose statements share one implicit transaction.
func (c *client) query(frame wire.Frame) error {
	fields := frame.Fields()
	text := c.decode(fields.CString())
	if !fields.Complete() {
		return errMalformed
	}
	delete(c.statements, "")
	c.closePortal("")
	st := &c.simpleQuery
	defer c.forgetLarge()
	if err := c.executor.Scan(st, text); err != nil {
		return err
	}
	if !st.Several {
		return c.runSimple(st, true, true)
	}
	spans, err := parser.Split(&st.Shape)
	if err != nil { // home words the error, and nothing runs
		return c.runSimple(st, true, true)
	}
	text = bytes.Clone(text) // a COPY among them reads on, over the frame
	for i, span := range spans {
		if err = c.executor.Scan(st, text[span[0]:span[1]]); err == nil {
			err = c.runSimple(st, len(spans) == 1, i == len(spans)-1)
		}
		if err != nil {
			return executor.Shifted(err, text[:span[0]])
		}
	}
	return nil
}

// forgetLarge lets go of a large statement, so that idle clients stay small.
func (c *client) forgetLarge() {
	if len(c.simpleQuery.Text) > readBufferSize {
		c.simpleQuery = executor.Statement{}
	}
}

func (c *client) runSimple(st *executor.Statement, alone, last bool) error {
	return c.timed(new(stats.Run), func() error { return c.answerSimple(st, alone, last) })
}

func (c *client) answerSimple(st *executor.Statement, alone, last bool) error {
	c.undescribed = st
	rows, err := c.open(st, executor.Options{Simple: true, Alone: alone})
	if err != nil && backend.StageOf(err) == backend.Running {
		c.describeEarly()
	}
	described := c.undescribed == nil
	if c.undescribed = nil; err != nil {
		return c.withPosition(err, st)
	}
	mark := c.out.Mark()
	if columns := rows.Columns(); columns != nil && !described {
		c.out.Columns(columns, nil)
	}
	sent, _, err := c.sendRows(rows, 0)
	if err != nil && sent == 0 && backend.StageOf(err) == backend.Binding {
		c.out.Retract(mark)
	}
	var buf [32]byte
	tag := append(buf[:0], rows.Tag()...)
	rows.Close()
	if err == nil && last { // as in PostgreSQL, a failure to commit takes the last tag's place
		err = c.commit()
	}
	if err == nil {
		c.complete(tag)
	}
	return c.withPosition(err, st)
}

// describeEarly sends a simple query's columns before what it says while it seeks its first row.
// As in PostgreSQL, a write runs to its end before it is described.
func (c *client) describeEarly() {
	if st := c.undescribed; st != nil && st.Program != nil && !st.Program.Effects.Writes && st.Known().Columns != nil {
		c.out.Columns(st.Known().Columns, nil)
		c.undescribed = nil
	}
}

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
		if err := c.startBound(); err != nil {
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
