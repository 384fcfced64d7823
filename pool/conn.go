package pool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

const readBufferSize = 32 << 10

// A Conn is a connection to one database. It has one request outstanding at most.
type Conn struct {
	// OnNotice receives notices and notifications. The frame is valid only during the call.
	OnNotice func(wire.Frame)
	// State is what its holders have left in the server's session.
	State  SessionState
	Opened time.Time

	group     *Group
	raw       *pgconn.HijackedConn
	in        *wire.Reader
	out       *wire.Writer
	counted   bool
	idleSince time.Time
	expires   time.Time
	quiet     func() bool
	prepared  preparedStatements

	busy         atomic.Bool // a request is outstanding; others may read this to cancel it
	borrowed     atomic.Bool
	queued       int   // how many queued statements have yet to complete
	committing   int   // how many of those must, for Residue to be true
	stateUnknown bool  // one of those has failed
	simple       bool  // the outstanding request is a simple query
	bound        bool  // it has been opened and not run, so the server has had no Sync
	running      bool  // the server has bound it, or described its rows
	muted        bool  // its notices are dropped
	failure      error // the outstanding request's error, held until the server is ready again
	broken       error
	// interrupted, if set, is the error for a request that the router canceled.
	interrupted atomic.Pointer[error]
}

// SessionState is the state of a server's session that outlasts a transaction.
type SessionState struct {
	Settings *Settings
	// Version is the layout version that the session has been told.
	Version int64
	// DirtiedBy is the client session, if any, that ran code here which may have left anything behind.
	DirtiedBy uint64
	// Sequences marks the latest use of a sequence here.
	Sequences uint64
}

func newConn(g *Group, raw *pgconn.HijackedConn) *Conn {
	return &Conn{Opened: time.Now(), group: g, raw: raw, in: wire.NewReader(raw.Conn, readBufferSize, math.MaxInt32), out: wire.NewWriter(raw.Conn)}
}

// Busy reports whether a request is outstanding. Any goroutine may ask.
func (c *Conn) Busy() bool { return c.busy.Load() }

// PID returns the id of the server's process.
func (c *Conn) PID() uint32 { return c.raw.PID }

// InTransaction reports whether the server was in a transaction block when it was last ready.
func (c *Conn) InTransaction() bool { return c.raw.TxStatus != 'I' }

// Broken returns the error that ended the connection, or nil.
func (c *Conn) Broken() error { return c.broken }

// Reported returns the settings that the server has reported. The map changes with them.
func (c *Conn) Reported() map[string]string { return c.raw.ParameterStatuses }

// Next returns the next reply to the outstanding request, or nil once the server is ready again.
// An error, too, comes only then. A frame is valid until the next call.
func (c *Conn) Next() (wire.Frame, error) {
	if c.bound {
		_ = c.start(false) // its error is returned below
	}
	for c.Busy() {
		frame, err := c.in.Next()
		if err != nil {
			return nil, c.fail(err)
		}
		if c.concernsRequest(frame) {
			return frame, nil
		}
	}
	err := c.failure
	c.failure = nil
	if c.broken != nil {
		err = c.broken
	}
	return nil, err
}

// concernsRequest handles a frame unless it is a reply to the outstanding request itself.
func (c *Conn) concernsRequest(frame wire.Frame) bool {
	if c.absorb(frame) {
		return false
	}
	queued := c.queued > 0
	if queued && frame.Type() == wire.CommandComplete {
		c.queued, c.committing = c.queued-1, max(c.committing-1, 0)
	}
	return !queued
}

// absorb handles a frame that concerns the connection rather than the result, and reports whether it is one.
func (c *Conn) absorb(frame wire.Frame) bool {
	switch frame.Type() {
	case wire.ParseComplete:
		c.prepared.confirm()
	case wire.BindComplete, wire.RowDescription:
		c.running = c.queued == 0
		return frame.Type() == wire.BindComplete
	case wire.CloseComplete:
	case wire.ParameterStatus:
		fields := frame.Fields()
		name := string(fields.CString())
		c.raw.ParameterStatuses[name] = string(fields.CString())
	case wire.NoticeResponse, wire.NotificationResponse:
		if c.OnNotice != nil && (c.queued == 0 && !c.muted || frame.Type() == wire.NotificationResponse) {
			c.OnNotice(frame)
		}
	case wire.ErrorResponse:
		c.noteError(frame.Report())
	case wire.ReadyForQuery:
		c.raw.TxStatus, c.running, c.muted = frame.Body()[0], false, false
		c.prepared.dropUnconfirmed()
		c.busy.Store(false)
		c.interrupted.Store(nil)
	case wire.CommandComplete:
		if tag := string(frame.Body()); tag == "DEALLOCATE ALL\x00" || tag == "DISCARD ALL\x00" {
			c.prepared.forget()
		}
		return false
	default:
		return false
	}
	return true
}

func (c *Conn) noteError(report *pgconn.PgError) {
	if report.SeverityUnlocalized != "ERROR" {
		_ = c.fail(report) // Next returns it
		return
	}
	if c.queued > 0 && c.simple { // the server skips the query, and waits for a Sync
		c.out.Empty(wire.Sync)
		_ = c.flush()
	}
	mapping.RestoreCode(report)
	c.failure, c.queued, c.stateUnknown = c.staged(report), 0, c.committing > 0
	if cause := c.interrupted.Swap(nil); cause != nil && report.Code == pgerrcode.QueryCanceled {
		c.failure = *cause
	}
}

// Mute drops the outstanding request's notices.
func (c *Conn) Mute() { c.muted = true }

// Drain reads and drops the rest of the outstanding request's replies.
func (c *Conn) Drain() error {
	for {
		if frame, err := c.Next(); frame == nil {
			return err
		}
	}
}

// Buffered reports whether a reply has already arrived.
func (c *Conn) Buffered() bool { return !c.Busy() || c.in.Buffered() }

// Wait returns when a reply has arrived, or the connection has failed. It invalidates the last frame.
func (c *Conn) Wait() { _, _ = c.in.Peek() }

// Cancel asks the server to stop the outstanding request. Any goroutine may call it.
// Once it has returned, it cannot hit a later request.
func (c *Conn) Cancel() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if c.Busy() && login.Cancel(ctx, c.raw) != nil {
		c.raw.Conn.Close() // the request may still arrive
	}
}

// Interrupt is Cancel, with the error that the request is to give in place of the server's.
func (c *Conn) Interrupt(cause error) {
	if c.Busy() {
		c.interrupted.Store(&cause)
		c.Cancel()
	}
}

// Listen passes notifications to OnNotice while the connection is otherwise idle, until stop is called.
func (c *Conn) Listen(flush func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for c.broken == nil {
			switch frame, err := c.in.Next(); {
			case errors.Is(err, os.ErrDeadlineExceeded):
				return
			case err != nil:
				_ = c.fail(err) // the next request returns it
			default:
				c.absorb(frame)
				flush()
			}
		}
	}()
	return func() {
		_ = c.raw.Conn.SetReadDeadline(time.Now())
		<-done
		_ = c.raw.Conn.SetReadDeadline(time.Time{})
	}
}

// Borrow hands an idle connection to code that speaks pgconn, until it is given back.
func (c *Conn) Borrow() (conn *pgconn.PgConn, giveBack func(), err error) {
	if err := c.Do(&Request{Simple: true}); err != nil { // sends what is queued
		return nil, nil, err
	}
	conn, err = pgconn.Construct(c.raw)
	c.borrowed.Store(err == nil)
	return conn, func() {
		c.borrowed.Store(false)
		err := conn.SyncConn(context.Background())
		if err == nil {
			var back *pgconn.HijackedConn
			if back, err = conn.Hijack(); err == nil {
				c.raw.TxStatus, c.raw.ParameterStatuses = back.TxStatus, back.ParameterStatuses
			}
		}
		if err != nil {
			_ = c.fail(err) // the borrower has said whether that mattered
		}
	}, err
}

// Borrowed reports whether a borrower has the connection, and so may be waiting on it. Any goroutine may ask.
func (c *Conn) Borrowed() bool { return c.borrowed.Load() }

// WithPgConn is Borrow for the length of a call.
func (c *Conn) WithPgConn(use func(*pgconn.PgConn) error) error {
	conn, giveBack, err := c.Borrow()
	if err != nil {
		return err
	}
	defer giveBack()
	return use(conn)
}

// fail ends the connection, and returns the error that it gives from now on.
func (c *Conn) fail(cause error) error {
	if c.broken == nil {
		lost := sqlerr.New(pgerrcode.ConnectionFailure, fmt.Sprintf("lost the connection to %s", c.group.name),
			"Check that its server is running. Then retry the transaction.")
		if lost.Detail = sqlerr.From(cause).Message; errors.Is(cause, net.ErrClosed) {
			lost.Detail = "The router closed it, since the server did not answer or has been replaced."
		}
		c.broken = lost
		c.raw.Conn.Close()
	}
	c.busy.Store(false)
	return c.broken
}

func (c *Conn) close() {
	if c.broken == nil && !c.Busy() {
		c.out.Empty(wire.Terminate)
		_ = c.out.Flush() // a courtesy that keeps the server's log clean
	}
	c.raw.Conn.Close()
	pool := c.group.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	delete(pool.open, c)
}

// Discard makes Release close the connection.
func (c *Conn) Discard() { _ = c.fail(errors.New("the router closed it")) }
