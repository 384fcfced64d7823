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
func (v *visitor) provePassword(ctx context.Context, method hba.Method) error {
	role := v.client.Role
	verifier, differs, err := v.gate.verifier(ctx, role, v.client.TLS)
	noPassword := errors.Is(err, ErrNoPassword)
	if err != nil && !noPassword {
		return errHomeUnavailable(fmt.Errorf("reading the verifier of role %q: %w", role, err))
	}
	wantsPassword := (method == hba.Password || differs) && v.client.TLS

	switch {
	case noPassword && wantsPassword:
		// Home may know the password all the same, as it does with LDAP.
		return disguise(v.byPassword(ctx, nil), role)
	case noPassword:
		return v.bySCRAM(ctx, scram.MockVerifier(v.gate.mockSecret, role))
	case verifier != nil && !wantsPassword:
		return v.bySCRAM(ctx, verifier)
	case v.client.TLS:
		return v.byPassword(ctx, verifier)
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

// disguise shows the client a wrong password in place of a refusal that would tell it that role has none.
func disguise(err error, role string) error {
	if err == nil || !pgerrcode.IsInvalidAuthorizationSpecification(sqlerr.From(err).Code) {
		return err
	}
	return fmt.Errorf("%w: %w", errWrongPassword(role), ErrNoPassword)
}

// byPassword takes the password itself. Without a verifier, home must check it.
func (v *visitor) byPassword(ctx context.Context, verifier *scram.Verifier) error {
	var answer pgproto3.PasswordMessage
	if err := v.ask(&pgproto3.AuthenticationCleartextPassword{}, &answer); err != nil {
		return err
	}
	if answer.Password == "" || verifier != nil && !verifier.Matches(answer.Password) {
		return errWrongPassword(v.client.Role)
	}
	d := v.homeDialer(WithPassword(v.client.Role, answer.Password))
	d.mustCheck = verifier == nil
	return v.enterHome(ctx, d)
}

func (v *visitor) bySCRAM(ctx context.Context, verifier *scram.Verifier) error {
	var binding []byte
	if v.client.TLS {
		binding = v.tls.binding
	}
	server, err := scram.NewServer(verifier, binding)
	if err != nil {
		return err
	}

	var first pgproto3.SASLInitialResponse
	if err := v.ask(&pgproto3.AuthenticationSASL{AuthMechanisms: server.Mechanisms()}, &first); err != nil {
		return err
	}
	challenge, err := server.Challenge(first.AuthMechanism, string(first.Data))
	if err != nil {
		return errSCRAM(err, v.client.Role)
	}
	var final pgproto3.SASLResponse
	if err := v.ask(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, &final); err != nil {
		return err
	}
	signature, keys, err := server.Verify(string(final.Data))
	if err != nil {
		return errSCRAM(err, v.client.Role)
	}
	if err := send(v.Conn, &pgproto3.AuthenticationSASLFinal{Data: []byte(signature)}); err != nil {
		return err
	}
	return v.enterHome(ctx, v.homeDialer(newIdentity(v.client.Role, proof{keys: keys})))
}

// ask sends an authentication request and decodes the client's reply into answer.
func (v *visitor) ask(request pgproto3.BackendMessage, answer pgproto3.FrontendMessage) error {
	if err := send(v.Conn, request); err != nil {
		return err
	}
	switch kind, err := readByte(v.Conn); {
	case err != nil:
		return err
	case kind == 'X': // Terminate
		return io.EOF
	case kind != 'p':
		return errProtocol(fmt.Sprintf("expected a password response, got message type %q", kind))
	}
	body, err := readBody(v.Conn, maxAuthLen)
	if err != nil {
		return err
	}
	if answer.Decode(body) != nil {
		return errProtocol("malformed password response")
	}
	return nil
}
