package login

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/login/hba"
	"github.com/pgshunt/pgshunt/login/internal/scram"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// provePassword has the client prove its password, and then logs in to home with that proof.
// The password itself is asked for only over TLS, and only if the rule wants it or SCRAM would not do.
func (h *handshake) provePassword(ctx context.Context, method hba.Method) error {
	role := h.client.Role
	verifier, differs, err := h.gate.verifier(ctx, role, h.client.TLS)
	noPassword := errors.Is(err, ErrNoPassword)
	if err != nil && !noPassword {
		return errHomeUnavailable(fmt.Errorf("reading the verifier of role %q: %w", role, err))
	}
	wantsPassword := (method == hba.Password || differs) && h.client.TLS

	switch {
	case noPassword && wantsPassword:
		// Home may know the password all the same, as it does with LDAP.
		return hideMissingPassword(h.byPassword(ctx, nil), role)
	case noPassword:
		return h.bySCRAM(ctx, scram.MockVerifier(h.gate.mockSecret, role))
	case verifier != nil && !wantsPassword:
		return h.bySCRAM(ctx, verifier)
	case h.client.TLS:
		return h.byPassword(ctx, verifier)
	}
	return errNeedsTLS(role)
}

// verifier returns nil if role's password can be checked only by home. With compare, it also tells whether a target's differs.
func (g *Gate) verifier(ctx context.Context, role string, compare bool) (verifier *scram.Verifier, differs bool, err error) {
	text, err := g.config.Verifier(ctx, role)
	if err != nil || !strings.HasPrefix(text, scram.Mechanism) {
		return nil, false, err
	}
	verifier, err = scram.ParseVerifier(text)
	return verifier, compare && g.config.Differs != nil && g.config.Differs(ctx, role, text), err
}

// hideMissingPassword shows the client a wrong password in place of a refusal that would tell it that role has none.
func hideMissingPassword(err error, role string) error {
	if err == nil || !pgerrcode.IsInvalidAuthorizationSpecification(sqlerr.From(err).Code) {
		return err
	}
	return fmt.Errorf("%w: %w", errWrongPassword(role), ErrNoPassword)
}

// byPassword takes the password itself. Without a verifier, home must check it.
func (h *handshake) byPassword(ctx context.Context, verifier *scram.Verifier) error {
	var answer pgproto3.PasswordMessage
	if err := h.ask(&pgproto3.AuthenticationCleartextPassword{}, &answer); err != nil {
		return err
	}
	if answer.Password == "" || verifier != nil && !verifier.Matches(answer.Password) {
		return errWrongPassword(h.client.Role)
	}
	d := h.homeDialer(WithPassword(h.client.Role, answer.Password))
	d.mustCheck = verifier == nil
	return h.logInAtHome(ctx, d)
}

func (h *handshake) bySCRAM(ctx context.Context, verifier *scram.Verifier) error {
	var binding []byte
	if h.client.TLS {
		binding = h.tls.binding
	}
	server, err := scram.NewServer(verifier, binding)
	if err != nil {
		return err
	}

	var first pgproto3.SASLInitialResponse
	if err := h.ask(&pgproto3.AuthenticationSASL{AuthMechanisms: server.Mechanisms()}, &first); err != nil {
		return err
	}
	challenge, err := server.Challenge(first.AuthMechanism, string(first.Data))
	if err != nil {
		return errSCRAM(err, h.client.Role)
	}
	var final pgproto3.SASLResponse
	if err := h.ask(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, &final); err != nil {
		return err
	}
	signature, keys, err := server.Verify(string(final.Data))
	if err != nil {
		return errSCRAM(err, h.client.Role)
	}
	if err := send(h.Conn, &pgproto3.AuthenticationSASLFinal{Data: []byte(signature)}); err != nil {
		return err
	}
	return h.logInAtHome(ctx, h.homeDialer(newIdentity(h.client.Role, proof{keys: keys})))
}

// ask sends an authentication request and decodes the client's reply into answer.
func (h *handshake) ask(request pgproto3.BackendMessage, answer pgproto3.FrontendMessage) error {
	if err := send(h.Conn, request); err != nil {
		return err
	}
	switch kind, err := readByte(h.Conn); {
	case err != nil:
		return err
	case kind == 'X': // Terminate
		return io.EOF
	case kind != 'p':
		return errProtocol(fmt.Sprintf("expected a password response, got message type %q", kind))
	}
	body, err := readBody(h.Conn, maxAuthLen)
	if err != nil {
		return err
	}
	if answer.Decode(body) != nil {
		return errProtocol("malformed password response")
	}
	return nil
}
