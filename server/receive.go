package server

import (
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

var errIdle = sqlerr.New(pgerrcode.IdleInTransactionSessionTimeout, "terminating connection due to idle-in-transaction timeout", "")

// receive returns the client's next message. While it waits, notifications are passed on and the idle timeout runs.
func (c *client) receive() (wire.Frame, error) {
	if c.working() || c.in.Buffered() {
		return c.in.Next()
	}
	timeout := c.idleTimeout()
	if stop := c.session.Listen(c.out); stop != nil {
		defer stop()
	}
	if timeout > 0 {
		return c.receiveWithin(timeout)
	}
	return c.in.Next()
}

// idleTimeout returns how long the client's next message may take, or zero for any time.
func (c *client) idleTimeout() time.Duration {
	if now := c.state.load(); now != idleInTransaction && now != idleInFailure {
		return 0
	}
	return c.session.IdleTimeout()
}

// receiveWithin waits for a message in an open transaction. It uses a timer, since setting
// and clearing a read deadline could overwrite the one by which shutdown interrupts the read.
func (c *client) receiveWithin(timeout time.Duration) (wire.Frame, error) {
	if c.idleTimer == nil {
		c.idleTimer = time.AfterFunc(timeout, func() { _ = c.socket.SetReadDeadline(time.Now()) }) // it may be closed already
	} else {
		c.idleTimer.Reset(timeout)
	}
	frame, err := c.in.Next()
	if !c.idleTimer.Stop() {
		return nil, errIdle
	}
	return frame, err
}
