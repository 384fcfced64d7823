package login

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/login/hba"
	"github.com/pgshunt/pgshunt/login/internal/scram"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Refusals of a start-up packet.

func errProtocol(message string) error {
	return sqlerr.New(pgerrcode.ProtocolViolation, message, "Connect with a PostgreSQL client.")
}

func errMessageLength(length, limit uint32) error {
	return sqlerr.New(pgerrcode.ProtocolViolation,
		fmt.Sprintf("invalid message length %d during login", length),
		fmt.Sprintf("The limit is %d bytes.", limit))
}

func errProtocolVersion(version uint32) error {
	return sqlerr.Unsupported(fmt.Sprintf("unsupported frontend protocol %d.%d", version>>16, version&0xffff), "Use protocol 3.")
}

func errNoUser() error {
	return errUnauthorized("no PostgreSQL user name specified in startup packet", "Name a user when you connect.")
}

func errReplication() error {
	return sqlerr.Unsupported("the router does not serve replication connections", "Connect to home or to a target directly.")
}

func errWrongDatabase(asked, served string) error {
	return sqlerr.New(pgerrcode.InvalidCatalogName,
		fmt.Sprintf("database %q does not exist", asked),
		fmt.Sprintf("This router serves only database %q.", served))
}

func errTimeout(limit time.Duration) error {
	return sqlerr.New(pgerrcode.QueryCanceled, "canceling authentication due to timeout", fmt.Sprintf("A login may take %s.", limit))
}

// Refusals of a client.

func errUnauthorized(message, hint string) error {
	return sqlerr.New(pgerrcode.InvalidAuthorizationSpecification, message, hint)
}

func errNotLoopback(c hba.Client) error {
	return errUnauthorized(
		fmt.Sprintf("the router admits only loopback clients, and this one is at %s", c.Addr),
		"Start the router with --hba and a file that has a line for this address.")
}

func errHBA(c hba.Client, rejected bool) error {
	verdict, encryption := "has no entry for", "no encryption"
	if rejected {
		verdict = "rejects"
	}
	if c.TLS {
		encryption = "SSL encryption"
	}
	return errUnauthorized(
		fmt.Sprintf("the router's hba file %s host %q, user %q, database %q, %s", verdict, c.Addr, c.Role, c.Database, encryption),
		"The first matching line of the file given to --hba decides.")
}

// errWrongPassword has PostgreSQL's words and no hint, so that it looks the same from home as from the router.
func errWrongPassword(role string) error {
	return sqlerr.New(pgerrcode.InvalidPassword, fmt.Sprintf("password authentication failed for user %q", role), "")
}

func errSCRAM(err error, role string) error {
	switch {
	case errors.Is(err, scram.ErrWrongProof):
		return errWrongPassword(role)
	case errors.Is(err, scram.ErrBinding):
		return errUnauthorized(err.Error(), "Something between the client and the router may be ending TLS.")
	}
	return errProtocol(err.Error())
}

const verifierHint = "let the router's own role read pg_authid and store the password as scram-sha-256."

func errNeedsTLS(role string) error {
	return errUnauthorized(
		fmt.Sprintf("the router has no SCRAM verifier for role %q, and takes a password only over TLS", role),
		"Connect with TLS (the router needs --tls-cert and --tls-key), or "+verifierHint)
}

func errUnchecked(role string) error {
	return errUnauthorized(
		fmt.Sprintf("the password of role %q cannot be checked: the router has no SCRAM verifier for it, and home does not ask for it",
			role),
		"Have home's pg_hba.conf ask the router's address for a password, or "+verifierHint)
}

// errHomeUnavailable keeps cause for the log. It may name addresses and the router's own role, so the client is not told.
func errHomeUnavailable(cause error) error {
	refusal := sqlerr.New(pgerrcode.CannotConnectNow, "the router cannot check the login at its home database",
		"The router's log has the cause.")
	return fmt.Errorf("%w: %s", refusal, cause.Error()) // as text: an io.EOF from home must not pass for the client's
}

func errShuttingDown() error {
	return sqlerr.New(pgerrcode.CannotConnectNow, "the router is shutting down", "Connect to another router, or try again shortly.")
}

// Refusals to go on with a server.

const (
	unixSocketHint = "A client never uses the router's OS identity. Give the router a TCP host for this server, " +
		"or use scram-sha-256 on the local line of its pg_hba.conf."
	passwordHint = `have clients connect with TLS under the method "password" in the router's --hba file.`
)

func errUnixSocket(server, role string) error {
	return errUnauthorized(
		fmt.Sprintf("the server at %s lets role %q in without a password, which on a Unix socket may be by the router's OS identity",
			server, role),
		unixSocketHint)
}

// errCannotProve has the code after which pgconn tries no other host or TLS mode, as after a wrong password.
func errCannotProve(message, hint string) error {
	return sqlerr.New(pgerrcode.InvalidPassword, message, hint)
}

func errNoProof(server, role string) error {
	return errCannotProve(
		fmt.Sprintf("the server at %s asks role %q for a password, and the client logged in without one", server, role),
		"Have home's pg_hba.conf or the router's --hba file ask for a password too.")
}

func errVerifierDiffers(server, role string) error {
	return errCannotProve(
		fmt.Sprintf("the server at %s does not have the SCRAM verifier that role %q logged in with", server, role),
		"Reconnect if the password has changed. Otherwise create or alter the role there "+
			"with home's pg_authid.rolpassword as its PASSWORD, or have clients connect with TLS.")
}

func errKeysOnly(server, role, method string) error {
	return errCannotProve(
		fmt.Sprintf("the server at %s asks role %q for the method %q, and the client logged in with SCRAM", server, role, method),
		"Use scram-sha-256 on that server, or "+passwordHint)
}

func errServerWantsClear(server, role string) error {
	return errUnauthorized(
		fmt.Sprintf("the server at %s asks for the password of role %q in clear, without TLS", server, role),
		"Use scram-sha-256 in its pg_hba.conf, or reach it with TLS.")
}

func errServerMethod(server, role string) error {
	return errUnauthorized(
		fmt.Sprintf("the server at %s asks role %q for a method that the router cannot pass on", server, role),
		"Use scram-sha-256 for the router's address in its pg_hba.conf.")
}

func errPolicy(server, method, setting string) error {
	return errUnauthorized(
		fmt.Sprintf("the server at %s offers a login by the method %q that does not meet %s", server, method, setting),
		"Change its pg_hba.conf or TLS settings, or the router's connection string for it.")
}
