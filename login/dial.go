package login

import (
	"context"
	"errors"
	"maps"
	"net"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/wire"
)

// Dial logs in to the server that base names as id, with params as the only start-up parameters.
//
// It takes the hosts and the TLS settings from base, and never a credential.
// A refusal, the server's or the router's, is a *pgconn.PgError.
// The result has no bytes buffered, and suits pgconn.Construct and Cancel.
func Dial(ctx context.Context, base *pgconn.Config, id *Identity, params map[string]string) (*pgconn.HijackedConn, error) {
	return (&dialer{base: base, id: id, params: params}).dial(ctx)
}

// Cancel asks conn's server to cancel what conn is running, over TLS if conn uses it.
// A nil error means that the server has closed the cancel connection, so the request cannot hit a later statement.
// It may be called while another goroutine uses conn.
func Cancel(ctx context.Context, conn *pgconn.HijackedConn) error {
	backend, err := pgconn.Construct(&pgconn.HijackedConn{
		Conn: conn.Conn, TLSConfig: conn.TLSConfig, Config: conn.Config, PID: conn.PID, SecretKey: conn.SecretKey,
	})
	if err != nil {
		return err
	}
	if err := backend.CancelRequest(ctx); err != nil {
		return err
	}
	return ctx.Err() // CancelRequest does not report a wait that was cut short
}

// A dialer makes one connection. pgconn cannot log in with a ClientKey, so the dialer authenticates,
// and leaves to pgconn what comes before (hosts, TLS) and after (parameters, target_session_attrs).
type dialer struct {
	base   *pgconn.Config
	id     *Identity
	params map[string]string

	// mustCheck refuses a server that does not ask for the password, because nobody else has checked it.
	mustCheck bool

	asked bool // some server has asked for a proof

	// The latest attempt, of one for each host and TLS mode.
	network, address string
	conn             net.Conn
}

func (d *dialer) dial(ctx context.Context) (*pgconn.HijackedConn, error) {
	config := withoutCredentials(d.base)
	config.User = d.id.Role
	config.DialFunc, config.AfterNetConnect = d.open, d.logIn

	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, bestRefusal(err)
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	hijacked, err := conn.Hijack()
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	hijacked.Conn = d.conn
	hijacked.Frontend = config.BuildFrontend(d.conn, d.conn)

	// From now on config serves only cancel requests, which must reach this very server.
	dial, network, address := d.base.DialFunc, d.network, d.address
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, network, address) }
	config.AfterNetConnect = nil
	return hijacked, nil
}

// withoutCredentials returns a copy of base that keeps nothing of the router's own login or session.
func withoutCredentials(base *pgconn.Config) *pgconn.Config {
	config := base.Copy()
	config.Database = endpoint.Database(base)
	config.ConnectTimeout = endpoint.Timeout(base)
	config.MinProtocolVersion, config.MaxProtocolVersion = "3.0", "3.0"
	config.Password, config.SSLCertMode, config.OAuthTokenProvider = "", "disable", nil
	config.RuntimeParams, config.AfterConnect, config.OnNotice, config.OnNotification = nil, nil, nil, nil
	config.RequireAuth, config.ChannelBinding = "", "disable" // authenticate enforces those of base
	return config
}

func (d *dialer) open(ctx context.Context, network, address string) (net.Conn, error) {
	d.network, d.address = network, address
	conn, err := d.base.DialFunc(ctx, network, address)
	return wire.Socket(conn), err
}

// logIn authenticates on conn, and wraps it so that pgconn sees a server that asks for no password.
func (d *dialer) logIn(ctx context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
	d.conn = conn
	params := make(map[string]string, len(d.params)+2)
	maps.Copy(params, d.params)
	params["user"], params["database"] = config.User, config.Database

	if err := withContext(ctx, conn, func() error { return d.authenticate(params) }); err != nil {
		return nil, err
	}
	granted, err := (&pgproto3.AuthenticationOk{}).Encode(nil)
	return &authenticatedConn{replayConn: replayConn{Conn: conn, taken: granted}}, err
}

// authenticatedConn drops its first write, which is pgconn's own start-up packet.
type authenticatedConn struct {
	replayConn
	started bool
}

func (c *authenticatedConn) Write(p []byte) (int, error) {
	if !c.started {
		c.started = true
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// bestRefusal picks the refusal to report from those of all attempts, or returns err if there was none.
func bestRefusal(err error) error {
	attempts, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err)
	if !ok {
		return err
	}
	var best *pgconn.PgError
	for _, attempt := range attempts.Unwrap() {
		if refusal, ok := errors.AsType[*pgconn.PgError](attempt); ok && (best == nil || usefulness(refusal) > usefulness(best)) {
			best = refusal
		}
	}
	if best == nil {
		return err
	}
	return best
}

// usefulness ranks a refusal by how much it tells the client.
func usefulness(refusal *pgconn.PgError) int {
	switch {
	case refusal.Routine == "ClientAuthentication": // no line in pg_hba.conf, perhaps only for this TLS mode
		return 0
	case refusal.Code == pgerrcode.CannotConnectNow: // says nothing about the role
		return 1
	}
	return 2
}
