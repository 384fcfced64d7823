package server

import (
	"cmp"
	"iter"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// MaxMessageSize bounds one message from a client that has logged in.
	MaxMessageSize = 256 << 20
	readBufferSize = 2 << 10
	copyBufferSize = 256 << 10
)

// A client is one connection's protocol state.
type client struct {
	presence
	server            *Server
	socket            net.Conn // beneath any TLS
	key               *pgproto3.BackendKeyData
	stopShutdownWatch func() bool // keeps the end of the server from reaching it
	in                *wire.Reader
	out               *wire.Writer
	log               zerolog.Logger
	metrics           *metrics
	session           *session.Session
	executor          *executor.Executor

	// simpleQuery is reused by each simple query.
	simpleQuery executor.Statement
	// undescribed is the simple query that is starting, until its columns have been sent.
	undescribed *executor.Statement

	statements  map[string]*executor.Statement
	portals     map[string]*portal
	sparePortal *portal
	// statementBytes and portalBytes count what MaxPreparedSize bounds.
	statementBytes, portalBytes int
	unchecked                   unchecked
	pending                     pendingMessages

	// skipping is true from an error in the extended protocol until the next Sync.
	skipping bool
	// protocolErr is set once the client's messages make no more sense. The connection must then end.
	protocolErr error
	// idleTimer runs while it is silent in a transaction that has a timeout for that.
	idleTimer *time.Timer

	// phase counts up, and is odd while the client waits for an answer. The registry reads it.
	phase atomic.Uint64
	// abandoned is true while the registry is canceling for a client that has hung up.
	abandoned atomic.Bool
}

func (c *client) fatal(err error) {
	if sqlerr.From(err).Code != pgerrcode.AdminShutdown {
		c.log.Warn().Err(err).Msg("closing a client")
	}
	c.out.Error(sqlerr.Fatal(err))
	_ = c.out.Flush() // the connection ends either way
}

// loop handles messages until the client leaves, or the error that it returns ends the connection.
func (c *client) loop() error {
	for c.out.Err() == nil && !c.leaving() {
		frame, err := c.receive()
		if err != nil || frame.Type() == wire.Terminate || !c.wake(frame.Type()) {
			return err
		}
		if err := c.session.Lost(); err != nil { // while the client was idle
			return err
		}
		c.setWorking(true)
		if err := c.dispatch(frame); err != nil {
			return err
		}
		if err := cmp.Or(c.protocolErr, c.session.Lost()); err != nil {
			return err
		}
	}
	return c.out.Err()
}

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

func (c *client) working() bool { return c.phase.Load()%2 == 1 }

func (c *client) setWorking(working bool) {
	if c.working() != working {
		c.phase.Add(1)
		c.session.SetWorking(working)
	}
}

func (c *client) dispatch(frame wire.Frame) error {
	if u := &c.unchecked; (u.statement != nil || u.portal != nil) && !u.continuedBy(frame) {
		if err := c.checkUnchecked(); err != nil {
			c.skip(err)
		}
	}
	var err error
	switch kind := frame.Type(); {
	case kind == wire.Sync:
		c.skipping = false
		c.sync(nil)
	case kind == wire.Flush:
		c.flush()
	case c.skipping, kind == wire.CopyData, kind == wire.CopyDone, kind == wire.CopyFail: // what is left of a failed COPY
	case kind == wire.Query:
		c.sync(c.query(frame))
	case kind == wire.FunctionCall:
		c.sync(c.timed(new(stats.Run), func() error { return c.callFunction(frame) }))
	case kind == wire.Parse:
		err = c.parse(frame)
	case kind == wire.Bind:
		err = c.bind(frame)
	case kind == wire.Describe:
		err = c.describe(frame)
	case kind == wire.Execute:
		err = c.execute(frame)
	case kind == wire.Close:
		err = c.close(frame)
	default:
		return errProtocol("invalid frontend message type %d", kind)
	}
	if err != nil {
		c.skip(cmp.Or(c.checkUnchecked(), err)) // an earlier message's error comes first
	}
	return nil
}

// skip reports an error in the extended protocol, after which messages are passed over until Sync.
func (c *client) skip(err error) {
	c.fail(err)
	c.skipping = true
	c.flush()
}

// fail reports an error, which aborts the transaction.
func (c *client) fail(err error) {
	report := sqlerr.From(cmp.Or(c.protocolErr, err))
	routers := report.File == "" // a database's own error may hold a user's values, and is in its log
	if routers && (report.Code == pgerrcode.InternalError || pgerrcode.IsConnectionException(report.Code) && report.Code != pgerrcode.ProtocolViolation) {
		c.log.Error().Str("sqlstate", report.Code).Str("detail", report.Detail).Msg(report.Message)
	}
	c.metrics.countError(report.Code)
	c.out.Error(c.encodeReport(report))
	c.abort()
}

// abort fails the transaction. It is safe to repeat.
func (c *client) abort() {
	if c.session.Status() == 'I' {
		c.ClosePortals(0)
	} else if !c.session.HasSavepoint() {
		for _, p := range c.portals {
			p.stop()
		}
	}
	c.executor.Fail()
}

// withPosition gives an error in the SQL that the router wrote for a statement its position in the client's own text.
func (c *client) withPosition(err error, st *executor.Statement) error {
	if err == nil || !executor.Misplaced(err) {
		return err
	}
	c.abort()
	return c.executor.Locate(st, err)
}

// sync ends an implicit transaction, after err if that is not nil, and tells the client that it may go on.
func (c *client) sync(err error) {
	if err == nil {
		err = c.commit()
	}
	if err != nil {
		c.fail(err)
	}
	if c.protocolErr == nil {
		c.ready()
	}
}

func (c *client) commit() error {
	if c.session.Status() == 'I' {
		c.ClosePortals(0)
	}
	return c.executor.Sync()
}

func (c *client) ready() {
	c.sendPending()
	c.state.store(resting(c.session.Status()))
	c.out.Header(wire.ReadyForQuery, 1).Byte(c.session.Status())
	c.flush()
}

// flush gives the client all that it is waiting for.
func (c *client) flush() {
	c.setWorking(false)
	_ = c.out.Flush() // the loop sees any error
}

// CopyIn ends the data with CopyFail if the client does anything but finish it.
func (c *client) CopyIn(response wire.Frame) iter.Seq[wire.Frame] {
	c.out.Frame(response)
	_ = c.out.Flush() // if the client is gone, the read fails too
	return func(yield func(wire.Frame) bool) {
		c.in.SetSize(copyBufferSize)
		defer c.in.SetSize(readBufferSize)
		for {
			frame, err := c.in.Next()
			switch {
			case err == nil && (frame.Type() == wire.Flush || frame.Type() == wire.Sync):
				continue
			case err == nil && frame.Type() != wire.CopyData && frame.Type() != wire.CopyDone && frame.Type() != wire.CopyFail:
				c.protocolErr = errProtocol("unexpected message type 0x%02X during COPY from stdin", frame.Type())
				fallthrough
			case err != nil:
				frame, _ = (&pgproto3.CopyFail{Message: "the client did not finish its data"}).Encode(nil)
			}
			if !yield(frame) || frame.Type() != wire.CopyData {
				return
			}
		}
	}
}
