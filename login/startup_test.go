package login_test

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/login"
)

// A rawClient speaks to a door message by message.
type rawClient struct {
	t        *testing.T
	conn     net.Conn
	frontend *pgproto3.Frontend
}

func (d *door) raw(t *testing.T) *rawClient {
	t.Helper()
	conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", d.port))
	pgtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	pgtest.Must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return &rawClient{t: t, conn: conn, frontend: pgproto3.NewFrontend(conn, conn)}
}

func startup(params ...string) *pgproto3.StartupMessage {
	msg := &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"database": "postgres"}}
	for pair := range slices.Chunk(params, 2) {
		msg.Parameters[pair[0]] = pair[1]
	}
	return msg
}

// send writes the messages in one piece.
func (c *rawClient) send(msgs ...pgproto3.FrontendMessage) {
	c.t.Helper()
	for _, msg := range msgs {
		c.frontend.Send(msg)
	}
	pgtest.Must(c.t, c.frontend.Flush())
}

func (c *rawClient) write(data string) {
	c.t.Helper()
	_, err := io.WriteString(c.conn, data)
	pgtest.Must(c.t, err)
}

func expect[M pgproto3.BackendMessage](c *rawClient) M {
	c.t.Helper()
	msg, err := c.frontend.Receive()
	pgtest.Must(c.t, err)
	wanted, ok := msg.(M)
	if !ok {
		c.t.Fatalf("got %#v, want %T", msg, wanted)
	}
	return wanted
}

func (c *rawClient) expectByte(want byte) {
	c.t.Helper()
	var got byte
	pgtest.Must(c.t, binary.Read(c.conn, binary.BigEndian, &got))
	if got != want {
		c.t.Fatalf("got %q, want %q", got, want)
	}
}

func (c *rawClient) expectRefusal(want outcome) {
	c.t.Helper()
	refusal := pgconn.ErrorResponseToPgError(expect[*pgproto3.ErrorResponse](c))
	want.check(c.t, refusal)
	if refusal.Severity != "FATAL" {
		c.t.Errorf("got severity %s, want FATAL", refusal.Severity)
	}
}

func packet(body string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(4+len(body)))) + body
}

func TestBadStartupPackets(t *testing.T) {
	const version = "\x00\x03\x00\x00"
	d := openDoor(t, doorOptions{})
	for name, c := range map[string]struct {
		data string
		want outcome
	}{
		"too long":      {"\x00\x00\x27\x11", outcome{"08P01", "10000 bytes"}},
		"HTTP":          {"GET ", outcome{"08P01", "invalid message length"}},
		"length 0":      {"\x00\x00\x00\x00", outcome{"08P01", "invalid message length"}},
		"no version":    {packet("\x00"), outcome{"08P01", "invalid length"}},
		"protocol 2":    {packet("\x00\x02\x00\x00"), outcome{"0A000", "protocol 2.0"}},
		"no parameters": {packet(version + "\x00"), outcome{"28000", "no PostgreSQL user name"}},
		"empty user":    {packet(version + "user\x00\x00\x00"), outcome{"28000", "no PostgreSQL user name"}},
		"no terminator": {packet(version + "user\x00alice\x00"), outcome{"08P01", "layout"}},
		"no value":      {packet(version + "user\x00"), outcome{"08P01", "layout"}},
		"no database":   {packet(version + "user\x00trusted\x00\x00"), outcome{"3D000", `database "trusted"`}},
	} {
		t.Run(name, func(t *testing.T) {
			client := d.raw(t)
			client.write(c.data)
			client.expectRefusal(c.want)
		})
	}
}

func TestBadAuthenticationMessages(t *testing.T) {
	sasl := func(mechanism, data string) string { // the inner length does not count itself
		return "p" + packet(mechanism+"\x00"+string(binary.BigEndian.AppendUint32(nil, uint32(len(data))))+data)
	}
	d := openDoor(t, doorOptions{})
	for name, data := range map[string]string{
		"query":             "Q",
		"too long":          "p\x00\x01\x00\x00",
		"a bare password":   "p" + packet(password+"\x00"),
		"not SCRAM":         sasl("SCRAM-SHA-256", password),
		"unknown mechanism": sasl("PLAIN", "n,,n=,r=abc"),
		"PLUS without TLS":  sasl("SCRAM-SHA-256-PLUS", "p=tls-server-end-point,,n=,r=abc"),
		"another identity":  sasl("SCRAM-SHA-256", "n,a=postgres,n=,r=abc"),
	} {
		t.Run(name, func(t *testing.T) {
			client := d.raw(t)
			client.send(startup("user", "alice"))
			expect[*pgproto3.AuthenticationSASL](client)
			client.write(data)
			client.expectRefusal(outcome{code: "08P01"})
		})
	}
}

func TestUnknownRoleKeepsItsSalt(t *testing.T) {
	d := openDoor(t, doorOptions{})
	salting := func(role string) string {
		client := d.raw(t)
		client.send(startup("user", role), &pgproto3.SASLInitialResponse{AuthMechanism: "SCRAM-SHA-256", Data: []byte("n,,n=,r=abc")})
		expect[*pgproto3.AuthenticationSASL](client)
		_, salting, _ := strings.Cut(string(expect[*pgproto3.AuthenticationSASLContinue](client).Data), ",s=")
		return salting
	}
	mock, again, other, known := salting("nobody"), salting("nobody"), salting("nobody else"), salting("alice")
	if mock != again || mock == other || len(mock) != len(known) {
		t.Errorf("unknown role %s then %s, another %s, a known one %s", mock, again, other, known)
	}
}

func TestNegotiatesDownTo32(t *testing.T) {
	d := openDoor(t, doorOptions{})
	for _, minor := range []uint32{0, 2, 9999} {
		client := d.raw(t)
		msg := startup("user", "trusted", "_pq_.future", "on")
		msg.ProtocolVersion += minor
		client.send(msg)
		offer := expect[*pgproto3.NegotiateProtocolVersion](client)
		if offer.NewestMinorProtocol != pgproto3.ProtocolVersion30+min(minor, 2) || !slices.Equal(offer.UnrecognizedOptions, []string{"_pq_.future"}) {
			t.Errorf("3.%d: got %+v", minor, offer)
		}
		expect[*pgproto3.AuthenticationOk](client)
		if params := (<-d.results).Params; len(params) > 0 {
			t.Errorf("3.%d: got parameters %v", minor, params)
		}
	}
}

func TestEncryptionIsDeclinedOnce(t *testing.T) {
	client := openDoor(t, doorOptions{}).raw(t)
	client.send(&pgproto3.GSSEncRequest{})
	client.expectByte('N')
	client.send(&pgproto3.SSLRequest{})
	client.expectByte('N')
	client.send(&pgproto3.SSLRequest{})
	client.expectRefusal(outcome{"0A000", "protocol 1234.5679"})
}

func TestQueryBehindTheHandshakeIsKept(t *testing.T) {
	client := openDoor(t, doorOptions{}).raw(t)
	client.send(startup("user", "trusted"), &pgproto3.Query{String: "SELECT"})
	expect[*pgproto3.AuthenticationOk](client)
	expect[*pgproto3.BackendKeyData](client)
	expect[*pgproto3.ReadyForQuery](client)
	expect[*pgproto3.CommandComplete](client)
}

func TestBytesBeforeTLSAreNeverUsed(t *testing.T) {
	d := openDoor(t, doorOptions{Config: login.Config{TLS: serverTLS}})
	d.raw(t).send(&pgproto3.SSLRequest{}, startup("user", "trusted"))
	if err := (<-d.results).err; err == nil || !strings.Contains(err.Error(), "TLS handshake") {
		t.Errorf("got %v, want a failed TLS handshake", err)
	}
}

func TestDirectTLSNeedsALPN(t *testing.T) {
	d := openDoor(t, doorOptions{Config: login.Config{TLS: serverTLS}})
	client := d.raw(t)
	conn := tls.Client(client.conn, configFor(t, d.port, verifyFull()).TLSConfig)
	client.frontend = pgproto3.NewFrontend(conn, conn)
	client.expectRefusal(outcome{"08P01", "ALPN"})
}
