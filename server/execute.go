package server

import (
	"fmt"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

func (c *client) execute(frame wire.Frame) error {
	fields := frame.Fields()
	name, limit := c.decode(fields.CString()), max(int(int32(fields.Uint32())), 0)
	if !fields.Complete() {
		return errMalformed
	}
	p := c.portals[string(name)]
	if p == nil {
		return c.metered(new(stats.Run), func() error { return c.executeCursor(name, limit) })
	}
	_, empty := p.statement.Program.Action.(*compiler.Empty)
	switch failed := c.session.Failed(); {
	case empty:
		c.complete(nil)
	case failed != nil && p.state != portalBound:
		return failed
	case p.state == portalFinished:
		return executor.ErrCannotRun(p.name)
	case p.state == portalExhausted:
		c.complete(wire.WithTagCount(p.tag, 0))
	default:
		u := c.unchecked
		c.unchecked = unchecked{}
		err := c.metered(&p.run, func() error { return c.run(p, limit) })
		if err != nil && p.read == 0 {
			c.retract(u, err)
		}
		return c.withPosition(err, p.statement)
	}
	return nil
}

// run sends up to limit more of a portal's rows, or all if that is zero.
func (c *client) run(p *portal, limit int) error {
	c.executor.Identify(p.statement)
	if p.state == portalBound {
		page := limit
		if d := p.statement.Program.Description; d != nil && d.Columns == nil {
			page = 0
		}
		p.options.Alone = page == 0 && c.syncFollows(p.statement)
		if err := p.start(page); err != nil {
			return err
		}
	}
	if p.rows.Columns() == nil { // COPY cannot be suspended
		limit = 0
	}
	sent, ended, err := c.sendRows(p.rows, limit)
	p.read += int64(sent)
	if !ended {
		c.out.Empty(wire.PortalSuspended)
		return nil
	}
	p.end(err)
	if p.options.Page > 0 && p.state == portalExhausted {
		p.tag = wire.WithTagCount(p.tag, int64(sent))
	}
	if err == nil && p.options.Alone { // Sync is next anyway, so the client cannot tell
		err = c.commit()
	}
	if err == nil {
		c.complete(p.tag)
	}
	return err
}

// syncFollows reports whether the client's next message is Sync. It invalidates the current frame.
// Waiting for that message delays nothing, since PostgreSQL too sends no result before Sync or Flush.
func (c *client) syncFollows(st *executor.Statement) bool {
	switch st.Program.Action.(type) {
	case *compiler.Copy, *compiler.CopyIn: // these must answer before the client sends more
		return false
	}
	next, err := c.in.Peek()
	return err == nil && next.Type() == wire.Sync // the loop meets any error again
}

// executeCursor serves an Execute that names a cursor made by DECLARE.
func (c *client) executeCursor(name []byte, limit int) error {
	p, err := c.cursor(name, limit)
	if err == nil {
		err = p.start(0)
	}
	if err != nil {
		return err
	}
	defer p.stop()
	sent, _, err := c.sendRows(p.rows, 0)
	switch {
	case err != nil:
	case sent == limit && limit > 0:
		c.out.Empty(wire.PortalSuspended)
	default:
		c.complete(fmt.Appendf(nil, "SELECT %d", sent))
	}
	return err
}
