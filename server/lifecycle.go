package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// handle logs a client in. A new goroutine then serves it, so that an idle client keeps nothing of the login's stack or garbage.
func (s *Server) handle(ctx context.Context, socket net.Conn) {
	c := &client{server: s, socket: socket, log: s.config.Log.With().Stringer("client", socket.RemoteAddr()).Logger()}
	admitted := false
	defer func() {
		if !admitted {
			c.cleanUp(recover())
		}
	}()
	if admitted = c.logIn(ctx); admitted {
		s.running.Go(func() { c.serve(ctx) })
	}
}

// logIn reports whether the connection has become a client's. It may instead be refused, or carry a cancel request.
func (c *client) logIn(ctx context.Context) bool {
	s := c.server
	if s.sockets.Load() > int64(s.clients.limit)+spareSockets {
		c.out = wire.NewWriter(c.socket)
		c.refuse(errTooManyClients(s.clients.limit))
		return false
	}
	switch arrival, err := s.gate.Admit(ctx, c.socket); {
	case errors.Is(err, io.EOF):
	case err != nil: // the gate has told the client
		s.metrics.refused.Inc()
		c.log.Warn().Err(err).Msg("login refused")
	case arrival.Cancel != nil:
		s.Cancel(arrival.Cancel)
	default:
		if err = c.startSession(ctx, arrival); err != nil {
			c.refuse(err)
		}
		return err == nil
	}
	return false
}

func (c *client) refuse(err error) {
	c.server.metrics.refused.Inc()
	c.fatal(err)
}

// startSession gives a client that has logged in its session, and tells it that it may begin.
func (c *client) startSession(ctx context.Context, arrival *login.Arrival) (err error) {
	s := c.server
	id, conn := arrival.Identity, arrival.Conn
	c.in, c.out = wire.NewReader(conn, readBufferSize, MaxMessageSize), wire.NewWriter(conn)
	c.log = c.log.With().Str("role", id.Role).Logger()
	s.initClientInfo(c, arrival)
	c.session, err = s.cluster.Open(ctx, session.Login{
		Key: id.Key(), Role: id.Role, NewVerifier: id.NewVerifier,
		Dial: func(ctx context.Context, base *pgconn.Config) (*pgconn.HijackedConn, error) {
			return login.Dial(ctx, base, id, nil)
		},
	}, arrival.Home, arrival.Params, c)
	arrival.ReleaseHome()
	if err != nil {
		return err
	}
	c.executor = s.engine.NewExecutor(c.session, c)
	c.executor.Meter = &c.meter
	if c.key, err = s.clients.add(c, arrival.Protocol); err != nil {
		return err
	}
	c.session.SetProcessID(c.key.ProcessID)
	c.stopShutdownWatch = context.AfterFunc(ctx, func() {
		_ = conn.SetReadDeadline(time.Now()) // it may be closed already
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		c.session.Cancel()
	})
	s.metrics.admitted.Inc()
	c.log.Debug().Msg("connected")
	c.out.Message(&pgproto3.AuthenticationOk{})
	c.session.ReportInitial()
	c.out.Message(c.key)
	c.ready()
	return nil
}

func (c *client) serve(ctx context.Context) {
	defer func() { c.cleanUp(recover()) }()
	c.sendFinalError(ctx, c.loop())
}

// sendFinalError tells a client why its connection ends, unless that was its own doing.
func (c *client) sendFinalError(ctx context.Context, err error) {
	switch _, isReport := errors.AsType[*pgconn.PgError](err); {
	case ctx.Err() != nil, c.leaving():
		c.fatal(errShutdown)
	case errors.Is(err, wire.ErrFrameSize):
		c.fatal(sqlerr.New(pgerrcode.ProgramLimitExceeded,
			fmt.Sprintf("a message is longer than %d MiB, or its length is invalid", MaxMessageSize>>20),
			"Send less in each statement."))
	case isReport:
		c.fatal(err)
	}
	c.log.Debug().Msg("disconnected")
}

// cleanUp releases all that a client holds. cause is the value of a recovered panic, or nil:
// a bug in one client's statement must not end the others.
func (c *client) cleanUp(cause any) {
	c.logBug(cause)
	defer func() { c.logBug(recover()) }()
	defer c.socket.Close()
	defer c.server.sockets.Add(-1)
	if c.key != nil {
		c.stopShutdownWatch()
		c.server.clients.remove(c.key)
	}
	if c.session != nil {
		defer c.session.Close()
	}
	if c.executor != nil {
		c.ClosePortals(0)
		c.executor.Close()
	}
}

func (c *client) logBug(cause any) {
	if cause != nil {
		c.log.Error().Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).Msg("closing a client after a bug")
	}
}

func (c *client) fatal(err error) {
	if sqlerr.From(err).Code != pgerrcode.AdminShutdown {
		c.log.Warn().Err(err).Msg("closing a client")
	}
	c.out.Error(sqlerr.Fatal(err))
	_ = c.out.Flush() // the connection ends either way
}
