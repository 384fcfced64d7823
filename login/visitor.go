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

// farewellTimeout bounds the last words to a client or to home.
const farewellTimeout = time.Second

// A visitor is a client on its way through the gate. Its Arrival fills as it goes.
type visitor struct {
	Arrival
	gate   *Gate
	tls    *tlsServer // one for the whole login, so that the channel binding is that of the certificate shown
	client hba.Client
}

func (v *visitor) admit(ctx context.Context) error {
	if addr, ok := v.Conn.RemoteAddr().(*net.TCPAddr); ok {
		v.client.Addr = addr.AddrPort().Addr().Unmap()
	}
	if err := v.readStartup(ctx); err != nil || v.Cancel != nil {
		return err
	}
	if v.gate.IsShut() {
		return errShuttingDown()
	}
	if err := v.authenticate(ctx); err != nil {
		return err
	}
	// Last, as in PostgreSQL, so that strangers do not learn the name.
	if served := v.gate.config.Database; v.client.Database != served {
		return errWrongDatabase(v.client.Database, served)
	}
	return nil
}

func (v *visitor) authenticate(ctx context.Context) error {
	method, err := v.method()
	if err != nil {
		return err
	}
	// Home sees only the router's address, so its trust speaks only for clients that share it.
	if method == hba.Trust && v.client.Addr.IsLoopback() {
		d := v.homeDialer(&Identity{Role: v.client.Role})
		if err := v.enterHome(ctx, d); err == nil || !d.asked {
			return err
		}
	}
	return v.provePassword(ctx, method)
}

// method returns what the router's own rules ask of the client. Home may ask for more.
func (v *visitor) method() (hba.Method, error) {
	rules := v.gate.rules.Load()
	if rules == nil {
		if !v.client.Addr.IsLoopback() {
			return "", errNotLoopback(v.client)
		}
		return hba.Trust, nil
	}
	method, found := rules.Match(v.client)
	if !found || method == hba.Reject {
		return "", errHBA(v.client, found)
	}
	return method, nil
}

// refuse tells the client the SQL error in err. Any other error is the connection's own, and leaves nobody to tell.
func (v *visitor) refuse(err error) {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return
	}
	refusal = sqlerr.Fatal(refusal)
	// If either fails the client has gone, and err is still the reason to log.
	_ = v.Conn.SetDeadline(time.Now().Add(farewellTimeout))
	_ = send(v.Conn, &pgproto3.ErrorResponse{
		Severity: refusal.Severity, SeverityUnlocalized: refusal.SeverityUnlocalized,
		Code: refusal.Code, Message: refusal.Message, Detail: refusal.Detail, Hint: refusal.Hint,
	})
}
