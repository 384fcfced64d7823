package port

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// offered returns an open port, the configuration that takes it over, and the cancel requests that are passed to it.
func offered(t *testing.T) (*Port, Config, <-chan *pgproto3.CancelRequest) {
	anyPort := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	p, err := Listen(t.Context(), Config{Clients: anyPort, Metrics: anyPort, Home: "home", Log: zerolog.Nop()})
	pgtest.Must(t, err)
	t.Cleanup(p.closeAll)
	cancels := make(chan *pgproto3.CancelRequest, 1)
	go p.Offer(t.Context(), func(request *pgproto3.CancelRequest) { cancels <- request })
	successor := p.config
	successor.Clients, successor.Metrics, successor.TakeOver = p.Addr().(*net.TCPAddr), p.Metrics.Addr().(*net.TCPAddr), true
	return p, successor, cancels
}

func dial(t *testing.T, address net.Addr) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address.String())
	pgtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func wantAccepted(t *testing.T, listener net.Listener, client net.Conn) {
	t.Helper()
	conn, err := listener.Accept()
	pgtest.Must(t, err)
	defer conn.Close()
	if conn.RemoteAddr().String() != client.LocalAddr().String() {
		t.Errorf("accepted %s, want %s", conn.RemoteAddr(), client.LocalAddr())
	}
}

func TestQueuedConnectionsGoWithThePort(t *testing.T) {
	old, config, cancels := offered(t)
	client, scraper := dial(t, config.Clients), dial(t, config.Metrics)
	p, err := Listen(t.Context(), config)
	pgtest.Must(t, err)
	defer p.closeAll()
	if _, err := old.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the old port gave %v", err)
	}
	wantAccepted(t, p, client)
	wantAccepted(t, p.Metrics, scraper)
	p.PassOn(&pgproto3.CancelRequest{ProcessID: 7, SecretKey: []byte{1, 2, 3, 4}})
	if len(cancels) != 1 || (<-cancels).ProcessID != 7 {
		t.Error("a cancel request did not reach the old router")
	}
}

func TestAFailedTakeoverLeavesThePort(t *testing.T) {
	old, config, _ := offered(t)
	for want, spoil := range map[string]func(*Config){
		"--take-over":  func(c *Config) { c.TakeOver = false },
		"another home": func(c *Config) { c.Home = "other" },
		"--metrics":    func(c *Config) { c.Metrics = c.Clients },
	} {
		config := config
		spoil(&config)
		if _, err := Listen(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		wantAccepted(t, old, dial(t, config.Clients))
	}
}
