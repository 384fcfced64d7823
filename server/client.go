package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"runtime/debug"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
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
	in       *wire.Reader
	out      *wire.Writer
	log      zerolog.Logger
	session  *session.Session
	executor *executor.Executor

	// simple is reused by each simple query.
	simple     executor.Statement
	statements map[string]*statement
	portals    map[string]*portal
	// skipping is true from an error in the extended protocol until the next Sync.
	skipping bool
	// working is true from a message until the next ReadyForQuery.
	working bool
}

func (s *Server) handle(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	log := s.config.Log.With().Stringer("client", conn.RemoteAddr()).Logger()
	defer func() {
		if cause := recover(); cause != nil { // one client's statement must not end the others
			log.Error().Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).Msg("closing a client after a bug")
		}
	}()
	arrival, err := s.gate.Admit(ctx, conn)
	switch {
	case errors.Is(err, io.EOF):
	case err != nil:
		log.Warn().Err(err).Msg("login refused")
	case arrival.Cancel != nil:
		s.clients.cancel(arrival.Cancel)
	default:
		s.serve(ctx, arrival, log.With().Str("role", arrival.Identity.Role).Logger())
	}
}

func (s *Server) serve(ctx context.Context, arrival *login.Arrival, log zerolog.Logger) {
	id := arrival.Identity
	who := session.Login{Key: id.Key(), Role: id.Role, Dial: func(ctx context.Context, base *pgconn.Config) (*pgconn.HijackedConn, error) {
		return login.Dial(ctx, base, id, nil)
	}}
	c := &client{in: wire.NewReader(arrival.Conn, readBufferSize, MaxMessageSize), out: wire.NewWriter(arrival.Conn), log: log}
	var err error
	c.session, err = s.cluster.Open(ctx, who, arrival.Home, arrival.Params, c)
	arrival.ReleaseHome()
	defer c.session.Close()
	if err != nil {
		c.fatal(err)
		return
	}
	c.executor = s.engine.NewExecutor(c.session, c)
	defer c.executor.Close()
	defer c.closePortals()
	key := s.clients.add(c.session)
	defer s.clients.remove(key)
	defer context.AfterFunc(ctx, func() {
		_ = arrival.Conn.SetReadDeadline(time.Now()) // it may be closed already
		_ = arrival.Conn.SetWriteDeadline(time.Now().Add(time.Second))
		c.session.Cancel()
	})()

	log.Debug().Msg("connected")
	c.out.Message(&pgproto3.AuthenticationOk{})
	c.session.Greet()
	c.out.Message(key)
	c.ready()
	switch err := c.loop(); {
	case ctx.Err() != nil:
		c.fatal(sqlerr.New(pgerrcode.AdminShutdown, "terminating connection because the router is shutting down", ""))
	case errors.Is(err, wire.ErrFrameSize):
		c.fatal(sqlerr.New(pgerrcode.ProgramLimitExceeded, fmt.Sprintf("a message is longer than %d MiB, or its length is invalid", MaxMessageSize>>20),
			"Send less in each statement."))
	case isReport(err):
		c.fatal(err)
	}
	log.Debug().Msg("disconnected")
}

func isReport(err error) bool {
	_, ok := errors.AsType[*pgconn.PgError](err)
	return ok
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
	for c.out.Err() == nil {
		frame, err := c.receive()
		if err != nil || frame.Type() == wire.Terminate {
			return err
		}
		if !c.working {
			c.working = true
			c.session.SetWorking(true)
		}
		if err := c.dispatch(frame); err != nil {
			return err
		}
		if err := c.session.Lost(); err != nil {
			return err
		}
	}
	return c.out.Err()
}

func (c *client) receive() (wire.Frame, error) {
	if !c.working && !c.in.Buffered() {
		if stop := c.session.Listen(func() { _ = c.out.Flush() }); stop != nil { // the loop sees any error
			defer stop()
		}
	}
	return c.in.Next()
}

func (c *client) dispatch(frame wire.Frame) error {
	var err error
	switch kind := frame.Type(); {
	case kind == wire.Sync:
		c.skipping = false
		c.sync(nil)
	case c.skipping, kind == wire.CopyData, kind == wire.CopyDone, kind == wire.CopyFail: // what is left of a failed COPY
	case kind == wire.Query:
		c.sync(c.query(frame))
	case kind == wire.FunctionCall:
		c.sync(sqlerr.Unsupported("the fast-path interface cannot pass through the router", "Call the function in a SELECT."))
	case kind == wire.Flush:
		return c.out.Flush()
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
		return sqlerr.New(pgerrcode.ProtocolViolation, fmt.Sprintf("invalid frontend message type %d", kind), "")
	}
	if err != nil {
		c.fail(err)
		c.skipping = true
		return c.out.Flush()
	}
	return nil
}

// fail reports an error, which aborts the transaction.
func (c *client) fail(err error) {
	report := sqlerr.From(err)
	if report.Code == pgerrcode.InternalError || pgerrcode.IsConnectionException(report.Code) && report.Code != pgerrcode.ProtocolViolation {
		c.log.Error().Str("sqlstate", report.Code).Str("detail", report.Detail).Msg(report.Message)
	}
	c.out.Error(report)
	if c.session.Status() == 'I' || !c.session.HasSavepoint() {
		c.closePortals()
	}
	c.executor.Fail()
}

// sync ends an implicit transaction, after err if that is not nil, and tells the client that it may go on.
func (c *client) sync(err error) {
	if err == nil {
		err = c.commit()
	}
	if err != nil {
		c.fail(err)
	}
	c.ready()
}

func (c *client) commit() error {
	if c.session.Status() == 'I' {
		c.closePortals()
	}
	return c.executor.Sync()
}

func (c *client) ready() {
	c.working = false
	c.session.SetWorking(false)
	c.out.Header(wire.ReadyForQuery, 1).Byte(c.session.Status())
	_ = c.out.Flush() // the loop sees any error
}

// Notice, Warn and Parameter pass on what the session hears.

func (c *client) Notice(frame wire.Frame)      { c.out.Frame(frame) }
func (c *client) Warn(warning *pgconn.PgError) { c.out.Notice(warning) }

func (c *client) Parameter(name, value string) {
	c.out.Message(&pgproto3.ParameterStatus{Name: name, Value: value})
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
			case err != nil || frame.Type() != wire.CopyData && frame.Type() != wire.CopyDone && frame.Type() != wire.CopyFail:
				frame, _ = (&pgproto3.CopyFail{Message: "the client did not finish its data"}).Encode(nil)
			}
			if !yield(frame) || frame.Type() != wire.CopyData {
				return
			}
		}
	}
}
