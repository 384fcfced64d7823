package server

import (
	"bytes"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

// A position is a statement's place in its simple query.
type position struct{ alone, last bool }

var onlyStatement = position{alone: true, last: true}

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
		return c.runSimple(st, onlyStatement)
	}
	spans, err := parser.Split(&st.Shape)
	if err != nil { // home words the error, and nothing runs
		return c.runSimple(st, onlyStatement)
	}
	text = bytes.Clone(text) // a COPY among them reads more messages, which overwrites the frame
	for i, span := range spans {
		if err = c.executor.Scan(st, text[span[0]:span[1]]); err == nil {
			st.Message = text
			err = c.runSimple(st, position{alone: len(spans) == 1, last: i == len(spans)-1})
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

func (c *client) runSimple(st *executor.Statement, pos position) error {
	return c.metered(new(stats.Run), func() error { return c.answerSimple(st, pos) })
}

// answerSimple runs one statement of a simple query, and sends its result.
func (c *client) answerSimple(st *executor.Statement, pos position) error {
	c.undescribed = st
	rows, err := c.open(st, executor.Options{Simple: true, Alone: pos.alone})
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
		c.out.Retract(mark) // PostgreSQL would have failed before it described the rows
	}
	var buf [32]byte
	tag := append(buf[:0], rows.Tag()...)
	rows.Close()
	if err == nil && pos.last { // as in PostgreSQL, a failure to commit takes the last tag's place
		err = c.commit()
	}
	if err == nil {
		c.complete(tag)
	}
	return c.withPosition(err, st)
}

// describeEarly sends a simple query's RowDescription ahead of a notice or an error that comes before its first row.
// That is PostgreSQL's order, except for a write, which it describes only once it has run.
func (c *client) describeEarly() {
	if st := c.undescribed; st != nil && st.Program != nil && !st.Program.Effects.Writes && st.Known().Columns != nil {
		c.out.Columns(st.Known().Columns, nil)
		c.undescribed = nil
	}
}
