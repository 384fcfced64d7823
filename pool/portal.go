package pool

import (
	"bytes"
	"errors"
	"os"
	"time"

	"github.com/pgshunt/pgshunt/wire"
)

const probePortal = "pgshunt probe"

// BindAndProbe is the first half of Send: it binds the request's portal, at which a query takes its snapshot. It then
// evaluates probe, one of the router's own queries. Pause or Run must follow, and Probed reads the probe's value.
func (c *Conn) BindAndProbe(r *Request, probe string) {
	c.writeBind(r)
	p := call(probe, nil)
	p.Portal = probePortal
	c.writeBind(&p)
	c.writeExecute(probePortal, 0)
	c.ClosePortal(probePortal)
	c.bound, c.simple = true, false
	c.busy.Store(true)
}

// FlushBind sends the first half by itself. Open may then be repeated, and Drain gives the request up.
func (c *Conn) FlushBind() error {
	c.out.Empty(wire.Flush)
	return c.flush()
}

// ProbeResult returns the value of Open's probe.
func (c *Conn) ProbeResult() (value []byte, err error) {
	for completed := false; c.Busy() && c.failure == nil; {
		frame, err := c.in.Next()
		switch {
		case err != nil:
			return nil, c.fail(err)
		case completed && frame.Type() == wire.CloseComplete:
			return value, nil
		case !c.concernsRequest(frame):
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
	return c.start(false)
}

// RepliesWithin reports whether a reply arrives, or the connection fails, within a time.
func (c *Conn) RepliesWithin(within time.Duration) bool {
	_ = c.raw.Conn.SetReadDeadline(time.Now().Add(within)) // on a closed connection, Peek fails too
	_, err := c.in.Peek()
	_ = c.raw.Conn.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Abandon drops the outstanding request's replies, and cancels it if that takes long. It must not be in a transaction block.
func (c *Conn) Abandon() {
	const patience = 10 * time.Millisecond
	canceled := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		c.Cancel()
		close(canceled)
	})
	_ = c.Drain() // a lost connection fails the next request too
	if !timer.Stop() {
		<-canceled
	}
}

// CloseStatement closes a statement along with the next request.
func (c *Conn) CloseStatement(name string) {
	c.out.Begin(wire.Close).Byte(wire.Statement).CString(name).End()
}
