package backend

import (
	"bytes"

	"github.com/pgshunt/pgshunt/wire"
)

const probePortal = "pgshunt probe"

// BindAndProbe is the first half of Send. It binds the request's portal, at which a query takes its snapshot, and then
// evaluates probe, one of the router's own queries. FlushBind or Execute must follow, and ProbeResult reads the probe's value.
func (c *Conn) BindAndProbe(r *Request, probe string) {
	c.writeBind(r)
	p := ownQuery(probe, nil)
	p.Portal = probePortal
	c.writeBind(&p)
	c.writeExecute(probePortal, 0)
	c.ClosePortal(probePortal)
	c.bound, c.simple = true, false
	c.busy.Store(true)
}

// FlushBind sends what BindAndProbe has written, without Execute. The caller may then bind again, Execute, or give up by Drain.
func (c *Conn) FlushBind() error {
	c.out.Empty(wire.Flush)
	return c.flush()
}

// ProbeResult returns the value of the probe.
func (c *Conn) ProbeResult() (value []byte, err error) {
	for completed := false; c.Busy() && c.failure == nil; {
		frame, err := c.in.Next()
		switch {
		case err != nil:
			return nil, c.fail(err)
		case completed && frame.Type() == wire.CloseComplete:
			return value, nil
		case !c.isReply(frame):
		case frame.Type() == wire.DataRow:
			value = bytes.Clone(frame.Values(nil)[0])
		default:
			completed = true
		}
	}
	return nil, c.Drain()
}

// Execute is the second half of Send.
func (c *Conn) Execute(r *Request) error {
	if c.bound && !r.FewRows {
		c.out.Empty(wire.Flush) // so that the probe does not wait for the rows
	}
	c.writeDescribe(r.Portal)
	if !r.BindOnly {
		c.writeExecute(r.Portal, r.MaxRows)
	}
	return c.sync()
}

// Fetch starts a request for more rows of a portal.
func (c *Conn) Fetch(portal string, maxRows int) error {
	c.writeExecute(portal, maxRows)
	return c.sync()
}

// ClosePortal closes a portal along with the next request.
func (c *Conn) ClosePortal(portal string) {
	c.out.Begin(wire.Close).Byte(wire.Portal).CString(portal).End()
}
