package login

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/login/hba"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// closeTimeout bounds sending a refusal to a client, or Terminate to home.
const closeTimeout = time.Second

// A handshake is one client's login. It fills its Arrival as it goes.
type handshake struct {
	Arrival
	gate   *Gate
	tls    *tlsServer // one for the whole login, so that the channel binding is that of the certificate shown
	client hba.Client
}

func (h *handshake) admit(ctx context.Context) error {
	if addr, ok := h.Conn.RemoteAddr().(*net.TCPAddr); ok {
		h.client.Addr = addr.AddrPort().Addr().Unmap()
	}
	if err := h.readStartup(ctx); err != nil || h.Cancel != nil {
		return err
	}
	if h.gate.IsShut() {
		return errShuttingDown()
	}
	if err := h.authenticate(ctx); err != nil {
		return err
	}
	// Last, as in PostgreSQL, so that a client that has not logged in cannot learn the name.
	if served := h.gate.config.Database; h.client.Database != served {
		return errWrongDatabase(h.client.Database, served)
	}
	return nil
}

func (h *handshake) authenticate(ctx context.Context) error {
	method, err := h.method()
	if err != nil {
		return err
	}
	// Home sees only the router's address, so its trust speaks only for clients that share it.
	if method == hba.Trust && h.client.Addr.IsLoopback() {
		d := h.homeDialer(&Identity{Role: h.client.Role})
		if err := h.logInAtHome(ctx, d); err == nil || !d.asked {
			return err
		}
	}
	return h.provePassword(ctx, method)
}

// method returns what the router's own rules ask of the client. Home may ask for more.
func (h *handshake) method() (hba.Method, error) {
	rules := h.gate.rules.Load()
	if rules == nil {
		if !h.client.Addr.IsLoopback() {
			return "", errNotLoopback(h.client)
		}
		return hba.Trust, nil
	}
	method, found := rules.Match(h.client)
	if !found || method == hba.Reject {
		return "", errHBA(h.client, found)
	}
	return method, nil
}

// refuse tells the client the SQL error in err. Any other error is the connection's own, and leaves nobody to tell.
func (h *handshake) refuse(err error) {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return
	}
	refusal = sqlerr.Fatal(refusal)
	// If either fails the client has gone, and err is still the reason to log.
	_ = h.Conn.SetDeadline(time.Now().Add(closeTimeout))
	_ = send(h.Conn, &pgproto3.ErrorResponse{
		Severity: refusal.Severity, SeverityUnlocalized: refusal.SeverityUnlocalized,
		Code: refusal.Code, Message: refusal.Message, Detail: refusal.Detail, Hint: refusal.Hint,
	})
}
