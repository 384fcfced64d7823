package backend

import (
	"context"
	"time"

	"github.com/pgshunt/pgshunt/login"
)

const (
	// cancelTimeout bounds the sending of a cancel request, and closingTimeout that of one which precedes closing the connection.
	cancelTimeout, closingTimeout = 5 * time.Second, time.Second
	// abandonAfter is how long Abandon lets a request run on before it cancels it.
	abandonAfter = 10 * time.Millisecond
)

// Cancel asks the server to stop the outstanding request. Any goroutine may call it.
// Once it has returned, it cannot hit a later request.
func (c *Conn) Cancel() {
	if c.Busy() && c.sendCancel(cancelTimeout) != nil {
		c.CloseSocket() // the cancel request may still arrive
	}
}

func (c *Conn) sendCancel(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return login.Cancel(ctx, c.raw)
}

// Interrupt is Cancel, with the error that the request is to give in place of the server's.
func (c *Conn) Interrupt(cause error) {
	if c.Busy() {
		c.interrupted.Store(&cause)
		c.Cancel()
	}
}

// Abandon drops the outstanding request's replies, and cancels it if that takes long. It must not be in a transaction block.
func (c *Conn) Abandon() {
	canceled := make(chan struct{})
	timer := time.AfterFunc(abandonAfter, func() {
		c.Cancel()
		close(canceled)
	})
	_ = c.Drain() // a lost connection fails the next request too
	if !timer.Stop() {
		<-canceled
	}
}

// CloseWhenDone cancels the request and closes the connection if ctx ends before stop is called,
// so that even a server that no longer answers holds nobody up.
func (c *Conn) CloseWhenDone(ctx context.Context) (stop func()) {
	closed := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(closed)
		_ = c.sendCancel(closingTimeout) // the server also stops once it notices the closed socket
		c.CloseSocket()
	})
	return func() {
		if !prevent() {
			<-closed
			c.Discard()
		}
	}
}
