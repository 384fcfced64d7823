package pool

import "github.com/pgshunt/pgshunt/wire"

// StopIdleClock keeps idle_in_transaction_session_timeout from ending the connection before its next request.
// A server stops that clock at any message, and starts it again only at ReadyForQuery.
func (c *Conn) StopIdleClock() {
	if !c.Busy() && c.InTransaction() {
		c.out.Empty(wire.Flush)
		_ = c.flush() // the next request returns its error
	}
}
