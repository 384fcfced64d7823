package backend

import (
	"errors"
	"os"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/wire"
)

// Next returns the next reply to the outstanding request, or nil once the server is ready again.
// An error, too, comes only then. A frame is valid until the next call.
func (c *Conn) Next() (wire.Frame, error) {
	if c.bound {
		_ = c.sync() // its error is returned below
	}
	for c.Busy() {
		frame, err := c.in.Next()
		if err != nil {
			return nil, c.fail(err)
		}
		if c.isReply(frame) {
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

// isReply reports whether a frame is a reply to the outstanding request itself. It handles any other.
func (c *Conn) isReply(frame wire.Frame) bool {
	if c.handleConnFrame(frame) {
		return false
	}
	if c.queued == 0 {
		return true
	}
	if frame.Type() == wire.CommandComplete {
		c.queued--
		c.committing = max(c.committing-1, 0)
	}
	return false
}

// handleConnFrame handles a frame that concerns the connection rather than the result, and reports whether it is one.
func (c *Conn) handleConnFrame(frame wire.Frame) bool {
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
		c.noteReady(frame.Body()[0])
	case wire.CommandComplete:
		c.noteTag(frame.Body())
		return false
	default:
		return false
	}
	return true
}

func (c *Conn) noteTag(tag []byte) {
	switch string(tag) {
	case "DEALLOCATE ALL\x00", "DISCARD ALL\x00":
		c.prepared.forget()
	case "BEGIN\x00", "START TRANSACTION\x00":
		c.began = true
	case "COMMIT\x00":
		c.began = false
	}
}

// noteReady ends the outstanding request, unless it has yet to commit.
func (c *Conn) noteReady(status byte) {
	uncommitted := c.mixed && !c.began && status == 'T'
	c.raw.TxStatus, c.mixed, c.began = status, false, false
	if uncommitted {
		c.commitImplicit()
		return
	}
	c.running, c.muted = false, false
	c.prepared.dropUnconfirmed()
	c.busy.Store(false)
	c.interrupted.Store(nil)
}

// commitImplicit sends COMMIT as the last part of the outstanding request. From version 18, queued statements open an implicit
// transaction that a simple query behind them does not end, although it reports success. A Sync would not commit it either.
func (c *Conn) commitImplicit() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out.Begin(wire.Query).CString("COMMIT").End()
	c.queued, c.simple = 1, false // its tag and its warning are dropped, and an error needs no Sync
	_ = c.flush()                 // Next returns its error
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
	mapping.TrimContext(report)
	c.failure = c.staged(report)
	c.queued = 0 // the server skips the rest
	c.stateUnknown = c.committing > 0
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

// RepliesWithin reports whether a reply arrives, or the connection fails, within a time.
func (c *Conn) RepliesWithin(within time.Duration) bool {
	_ = c.raw.Conn.SetReadDeadline(time.Now().Add(within)) // on a closed connection, Peek fails too
	_, err := c.in.Peek()
	_ = c.raw.Conn.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Listen passes notifications to OnNotice while the connection is otherwise idle, until stop is called.
func (c *Conn) Listen() (stop func()) {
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
				c.handleConnFrame(frame)
			}
		}
	}()
	return func() {
		_ = c.raw.Conn.SetReadDeadline(time.Now())
		<-done
		_ = c.raw.Conn.SetReadDeadline(time.Time{})
	}
}
