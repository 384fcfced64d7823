package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"github.com/pgshunt/pgshunt/login/internal/scram"
)

const (
	tlsHandshakeRecord = 0x16 // as the first byte of a start-up packet, it would announce over 300 MB
	alpnProtocol       = "postgresql"
)

// tlsServer is the router's side of TLS with its clients.
type tlsServer struct {
	config  *tls.Config
	binding []byte // for SCRAM-SHA-256-PLUS; nil if it is not offered
}

func newTLSServer(config *tls.Config) *tlsServer {
	if config == nil {
		return nil
	}
	config = config.Clone()
	config.NextProtos = []string{alpnProtocol}
	config.SessionTicketsDisabled = true // as in PostgreSQL: some clients fail on a resumed session
	return &tlsServer{config: config, binding: channelBinding(config)}
}

// channelBinding returns nil unless every client is shown the same certificate.
func channelBinding(config *tls.Config) []byte {
	if len(config.Certificates) != 1 || config.GetCertificate != nil || config.GetConfigForClient != nil {
		return nil
	}
	leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	if err != nil {
		return nil
	}
	return scram.Binding(leaf)
}

// startTLS encrypts the client's connection. Nothing has been read ahead, so bytes that were sent
// in clear reach the TLS handshake and fail it; they are never taken for encrypted ones.
func (h *handshake) startTLS(ctx context.Context, socket net.Conn) error {
	conn := tls.Server(socket, h.tls.config)
	h.Conn, h.client.TLS = conn, true
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return nil
}

// startDirectTLS serves a client that began with the TLS handshake.
func (h *handshake) startDirectTLS(ctx context.Context, socket net.Conn) error {
	if h.tls == nil {
		return errors.New("the client began a TLS handshake, and the router has no --tls-cert")
	}
	if err := h.startTLS(ctx, socket); err != nil {
		return err
	}
	// Without it, the client may have been meant for another service that has the same certificate.
	if conn, ok := h.Conn.(*tls.Conn); !ok || conn.ConnectionState().NegotiatedProtocol != alpnProtocol {
		return errProtocol("received a direct TLS connection without the ALPN protocol " + alpnProtocol)
	}
	return nil
}
