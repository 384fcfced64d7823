package server

import (
	"cmp"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// MaxMessageSize bounds one message from a client that has logged in.
	MaxMessageSize = 256 << 20
	readBufferSize = 2 << 10
)

// A client is one connection's protocol state.
type client struct {
	clientInfo
	server            *Server
	socket            net.Conn // beneath any TLS
	key               *pgproto3.BackendKeyData
	stopShutdownWatch func() bool // stops the shutdown from interrupting the connection
	in                *wire.Reader
	out               *wire.Writer
	log               zerolog.Logger
	session           *session.Session
	executor          *executor.Executor

	// simpleQuery is reused by each simple query.
	simpleQuery executor.Statement
	// undescribed is the running simple query while its RowDescription is still to be sent.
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
	// idleTimer enforces idle_in_transaction_session_timeout.
	idleTimer *time.Timer

	// phase increases when the client starts or stops waiting for an answer, and is odd while it waits. The registry reads it.
	phase atomic.Uint64
	// abandoned is true while the registry is canceling for a client that has hung up.
	abandoned atomic.Bool
}

// loop handles messages until the client leaves, or the error that it returns ends the connection.
func (c *client) loop() error {
	for c.out.Err() == nil && !c.leaving() {
		frame, err := c.receive()
		if err != nil || frame.Type() == wire.Terminate || !c.activate(frame.Type()) {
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

func (c *client) working() bool { return c.phase.Load()%2 == 1 }

func (c *client) setWorking(working bool) {
	if c.working() != working {
		c.phase.Add(1)
		c.session.SetWorking(working)
	}
}

// dispatch handles one message. It returns an error only if the connection must end.
func (c *client) dispatch(frame wire.Frame) error {
	if u := &c.unchecked; (u.statement != nil || u.portal != nil) && !u.continuedBy(frame) {
		if err := c.checkUnchecked(); err != nil {
			c.failUntilSync(err)
		}
	}
	var err error
	switch kind := frame.Type(); {
	case kind == wire.Sync:
		c.skipping = false
		c.sync(nil)
	case kind == wire.Flush:
		c.flush()
	case c.skipping:
	case kind == wire.CopyData, kind == wire.CopyDone, kind == wire.CopyFail: // what is left of a failed COPY
	case kind == wire.Query:
		c.sync(c.query(frame))
	case kind == wire.FunctionCall:
		c.sync(c.metered(new(stats.Run), func() error { return c.callFunction(frame) }))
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
		c.failUntilSync(cmp.Or(c.checkUnchecked(), err)) // an earlier message's error comes first
	}
	return nil
}
