package server

import (
	"bytes"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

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
	defer c.dropLargeQuery()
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
			st.Message = text
			err = c.runSimple(st, len(spans) == 1, i == len(spans)-1)
		}
		if err != nil {
			return executor.ShiftPosition(err, text[:span[0]])
		}
	}
	return nil
}

// dropLargeQuery lets go of a large statement, so that idle clients stay small.
func (c *client) dropLargeQuery() {
	if len(c.simpleQuery.Text) > readBufferSize {
		c.simpleQuery = executor.Statement{}
	}
}

func (c *client) runSimple(st *executor.Statement, alone, last bool) error {
	return c.metered(new(stats.Run), func() error { return c.answerSimple(st, alone, last) })
}

// answerSimple runs one statement of a simple query, which may be its only or its last one, and sends the result.
func (c *client) answerSimple(st *executor.Statement, alone, last bool) error {
	c.undescribed = st
	rows, err := c.open(st, executor.Options{Simple: true, Alone: alone})
	if err != nil && backend.StageOf(err) == backend.Running {
		c.describeEarly()
	}
	described := c.undescribed == nil
	c.undescribed = nil
	if err != nil {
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
