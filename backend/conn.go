// Package backend speaks the client's side of the protocol on one connection to a PostgreSQL server.
//
// A Conn has at most one request outstanding. Statements may be queued ahead of it, and go out in the same write.
// Replies come back as the frames that the server sent, so that rows can be passed on undecoded.
// A Conn belongs to one goroutine at a time, except for the methods that say otherwise.
package backend

import (
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// readBufferSize is what a connection reads at a time.
const readBufferSize = 32 << 10

// A Conn is a connection to one database.
type Conn struct {
	// OnNotice receives notices and notifications. The frame is valid only during the call.
	OnNotice func(wire.Frame)

	name     string // of the database, for errors
	raw      *pgconn.HijackedConn
	in       *wire.Reader
	out      *wire.Writer
	prepared preparedStatements

	// busy is true while a request is outstanding, and borrowed while code that speaks pgconn has the connection.
	busy, borrowed atomic.Bool
	// interrupted, if set, replaces the server's error for a request that the router canceled.
	interrupted atomic.Pointer[error]

	// queued counts the queued statements that have yet to complete, and committing those of them that QueueCommitted added.
	queued, committing int
	// stateUnknown is true once a statement from QueueCommitted has failed. The server then lacks the settings that it should have.
	stateUnknown bool
	// writing is held by Forward, and by the one write that reading replies can lead to.
	writing sync.Mutex

	// These describe the outstanding request.
	simple  bool  // it is a simple query
	mixed   bool  // it is a simple query behind queued statements, outside a transaction block
	began   bool  // it, or a statement queued before it, has opened a transaction block
	bound   bool  // it has been bound and not executed, so the server has had no Sync
	running bool  // the server has bound it, or described its rows
	muted   bool  // its notices are dropped
	failure error // its error, held back until the server is ready again

	broken error
}

// New takes over a connection that has logged in. Errors refer to its database by name.
func New(raw *pgconn.HijackedConn, name string) *Conn {
	return &Conn{name: name, raw: raw, in: wire.NewReader(raw.Conn, readBufferSize, math.MaxInt32), out: wire.NewWriter(raw.Conn)}
}

// Busy reports whether a request is outstanding. Any goroutine may ask.
func (c *Conn) Busy() bool { return c.busy.Load() }

// PID returns the id of the server's process.
func (c *Conn) PID() uint32 { return c.raw.PID }

// InTransaction reports whether the server was in a transaction block when it was last ready.
func (c *Conn) InTransaction() bool { return c.raw.TxStatus != 'I' }

// Broken returns the error that ended the connection, or nil.
func (c *Conn) Broken() error { return c.broken }

// Reusable reports whether the connection is in good order, idle and outside a transaction.
func (c *Conn) Reusable() bool {
	return c.broken == nil && !c.stateUnknown && !c.Busy() && !c.InTransaction()
}

// Reported returns the settings that the server has reported. The map changes with them.
func (c *Conn) Reported() map[string]string { return c.raw.ParameterStatuses }

// MajorVersion returns the server's major version.
func (c *Conn) MajorVersion() int { return MajorVersion(c.Reported()["server_version"]) }

// MajorVersion returns the number that begins a value of server_version, such as "18beta1" or "15.4 (Debian)".
func MajorVersion(version string) int {
	rest := strings.TrimLeft(version, "0123456789")
	major, _ := strconv.Atoi(strings.TrimSuffix(version, rest)) // every version starts with digits
	return major
}

// StopIdleClock keeps idle_in_transaction_session_timeout from ending the connection before its next request.
// A server stops that timer at any message, and starts it again only at ReadyForQuery.
func (c *Conn) StopIdleClock() {
	if !c.Busy() && c.InTransaction() {
		c.out.Empty(wire.Flush)
		_ = c.flush() // the next request returns its error
	}
}

// Close ends the connection, and tells the server so if it is listening.
func (c *Conn) Close() {
	if c.broken == nil && !c.Busy() {
		c.out.Empty(wire.Terminate)
		_ = c.out.Flush() // a courtesy that keeps the server's log clean
	}
	c.CloseSocket()
}

// CloseSocket ends the connection at once. Any goroutine may call it; the holder gets an error from its next read or write.
func (c *Conn) CloseSocket() { c.raw.Conn.Close() }

// Discard ends the connection, and has every later request fail.
func (c *Conn) Discard() { _ = c.fail(errors.New("the router closed it")) }

// fail ends the connection, and returns the error that it gives from now on.
func (c *Conn) fail(cause error) error {
	if c.broken == nil {
		lost := sqlerr.New(pgerrcode.ConnectionFailure, "lost the connection to "+c.name,
			"Check that its server is running. Then retry the transaction.")
		lost.Detail = sqlerr.From(cause).Message
		if errors.Is(cause, net.ErrClosed) {
			lost.Detail = "The router closed it, since the server did not answer or has been replaced."
		}
		c.broken = lost
		c.CloseSocket()
	}
	c.busy.Store(false)
	return c.broken
}
