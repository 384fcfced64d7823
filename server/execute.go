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
	if err == nil && p.options.Alone { // the client cannot tell that the commit came a moment early
		err = c.commit()
	}
	if err == nil {
		c.complete(p.tag)
	}
	return err
}

// syncFollows reports whether Sync ends a statement's batch right after it. It invalidates the current frame.
// PostgreSQL, too, sends nothing before the client has sent Sync or Flush, so waiting for the next message costs nothing.
func (c *client) syncFollows(st *executor.Statement) bool {
	switch st.Program.Action.(type) {
	case *compiler.Copy, *compiler.CopyIn: // these answer at once, and pass over a Sync among their data
		return false
	}
	next, err := c.in.Peek()
	return err == nil && next.Type() == wire.Sync // the loop meets any error again
}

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
