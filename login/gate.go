// Package login is both sides of the start-up handshake.
//
// A Gate learns who a client is, and Dial logs in to home and the targets as that client.
// Home has the last word on every login. The router's own credentials never serve a client,
// and a client's are kept only in memory and never printed.
package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/login/hba"
)

const (
	// DefaultTimeout is PostgreSQL's authentication_timeout.
	DefaultTimeout      = time.Minute
	defaultMaxHomeConns = 8
)

// Config says whom a Gate admits.
type Config struct {
	Home     *pgconn.Config // as Dial's base
	Database string         // the one name served; by default Home's
	TLS      *tls.Config    // nil: no TLS
	HBA      *hba.File      // nil: loopback clients only

	// Verifier returns a role's SCRAM verifier at home, "" if it cannot be had, or ErrNoPassword.
	// It is called concurrently, for clients that have proved nothing yet. See ReadVerifier.
	Verifier func(ctx context.Context, role string) (string, error)
	// Differs reports whether a target needs the password itself, having another verifier than this one. It may be nil.
	Differs func(ctx context.Context, role, verifier string) bool

	Timeout      time.Duration // for a whole login; by default a minute
	MaxHomeConns int           // that logins hold at once; by default 8
}

// A Gate admits clients. It is safe for concurrent use.
type Gate struct {
	config     Config
	tls        atomic.Pointer[tlsServer] // nil without TLS
	rules      atomic.Pointer[hba.File]
	shut       atomic.Bool
	homeSlots  *semaphore.Weighted // first come, first served; never held while waiting for a client
	mockSecret []byte
}

// NewGate returns a gate that admits by config.
func NewGate(config Config) *Gate {
	config.Database = cmp.Or(config.Database, endpoint.Database(config.Home))
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	g := &Gate{
		config:     config,
		homeSlots:  semaphore.NewWeighted(int64(cmp.Or(config.MaxHomeConns, defaultMaxHomeConns))),
		mockSecret: []byte(rand.Text()),
	}
	g.SetTLS(config.TLS)
	g.SetHBA(config.HBA)
	return g
}

// SetTLS replaces Config.TLS for the logins that have not begun.
func (g *Gate) SetTLS(config *tls.Config) { g.tls.Store(newTLSServer(config)) }

// SetHBA replaces Config.HBA.
func (g *Gate) SetHBA(rules *hba.File) { g.rules.Store(rules) }

// Shut has every login from now on refused as PostgreSQL refuses it while shutting down. Cancel requests still get in.
func (g *Gate) Shut() { g.shut.Store(true) }

// IsShut reports whether Shut has been called.
func (g *Gate) IsShut() bool { return g.shut.Load() }

// An Arrival is a client that has been admitted, or that came only to cancel.
type Arrival struct {
	Conn   net.Conn                // the client's, after TLS if any; no byte past the handshake has been consumed
	Cancel *pgproto3.CancelRequest // set if that is all the client came for; the fields below are then empty

	Protocol uint32 // the version agreed on
	Identity *Identity
	Params   map[string]string // start-up parameters other than user and database
	Home     *pgconn.PgConn    // a fresh connection as the role, with Params; valid until ReleaseHome

	releaseHome func()
}

// ReleaseHome closes Home and lets another login go ahead. Call it before reading from or writing to the client,
// which may stall. It is safe to repeat.
func (a *Arrival) ReleaseHome() {
	if a.releaseHome != nil {
		a.releaseHome()
	}
}

// Admit runs the client's side from the first byte up to, but not including, AuthenticationOk.
//
// On refusal it has told the client, and the error is for the log. The error is io.EOF if the client just left,
// as health checks do, and psql before it prompts for a password. Closing conn is always up to the caller.
func (g *Gate) Admit(ctx context.Context, conn net.Conn) (*Arrival, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, g.config.Timeout, errTimeout(g.config.Timeout))
	defer cancel()

	h := &handshake{gate: g, tls: g.tls.Load(), Arrival: Arrival{Conn: conn}}
	if err := withContext(ctx, conn, func() error { return h.admit(ctx) }); err != nil {
		h.ReleaseHome()
		h.refuse(err)
		return nil, err
	}
	return &h.Arrival, nil
}
