package login_test

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/login/hba"
)

// doorOptions describes a gate before home.
type doorOptions struct {
	login.Config        // Home, HBA and Verifier are filled in
	home         string // settings for the way to home
	hba          string
	remote       bool // clients seem to come from 192.0.2.7
	blind        bool // the router's own role may not read verifiers
	keepHome     bool // the test releases Arrival.Home
}

// A door is the least router: it admits clients, and then answers each query with an empty result.
type door struct {
	port    int
	results chan result
}

type result struct {
	*login.Arrival
	err error
}

type remoteConn struct{ net.Conn }

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7)} }

func openDoor(t *testing.T, opts doorOptions) *door {
	t.Helper()
	gate := login.NewGate(opts.complete(t))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	pgtest.Must(t, err)
	d := &door{port: listener.Addr().(*net.TCPAddr).Port, results: make(chan result, 64)}

	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if opts.remote {
				conn = remoteConn{conn}
			}
			context.AfterFunc(t.Context(), func() { conn.Close() })
			running.Go(func() {
				defer conn.Close()
				arrival, err := gate.Admit(t.Context(), conn)
				if err == nil && !opts.keepHome {
					arrival.ReleaseHome()
				}
				d.results <- result{arrival, err}
				if err == nil && arrival.Cancel == nil {
					serve(arrival.Conn)
				}
			})
		}
	})
	return d
}

func (opts doorOptions) complete(t *testing.T) login.Config {
	t.Helper()
	config := opts.Config
	config.Home = configFor(t, home.Port, opts.home)
	if opts.hba != "" {
		path := filepath.Join(t.TempDir(), "hba.conf")
		pgtest.Must(t, os.WriteFile(path, []byte(opts.hba), 0o600))
		var err error
		config.HBA, err = hba.Load(path)
		pgtest.Must(t, err)
	}
	own := configFor(t, home.Port, "")
	if opts.blind {
		own.User = "unprivileged"
	}
	config.Verifier = func(ctx context.Context, role string) (string, error) {
		conn, err := pgconn.ConnectConfig(ctx, own)
		if err != nil {
			return "", err
		}
		defer conn.Close(ctx)
		return login.ReadVerifier(ctx, conn, role)
	}
	return config
}

func serve(conn io.ReadWriter) {
	backend := pgproto3.NewBackend(conn, conn)
	backend.Send(&pgproto3.AuthenticationOk{})
	backend.Send(&pgproto3.BackendKeyData{ProcessID: 7, SecretKey: []byte("1234")})
	for {
		backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if backend.Flush() != nil {
			return
		}
		msg, _ := backend.Receive()
		if _, ok := msg.(*pgproto3.Query); !ok {
			return
		}
		backend.Send(&pgproto3.CommandComplete{CommandTag: []byte("SERVED")})
	}
}

// connect logs in with the right password, unless settings has another.
func (d *door) connect(t *testing.T, settings string) (*pgconn.PgConn, error) {
	conn, err := pgconn.Connect(t.Context(), conninfo(d.port, "password='"+password+"' "+settings))
	if err == nil {
		t.Cleanup(func() { conn.Close(context.Background()) })
	}
	return conn, err
}

// admit logs in, which must succeed.
func (d *door) admit(t *testing.T, settings string) *login.Arrival {
	t.Helper()
	_, err := d.connect(t, settings)
	pgtest.Must(t, err)
	return (<-d.results).Arrival
}
