package login

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/login/internal/scram"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// ErrNoPassword says that a role does not exist, has no password, or has one that has expired.
// It is an answer and not a failure: the gate makes such a login look like one with a wrong password.
var ErrNoPassword = errors.New("the role has no valid password at home")

const (
	// Asking first keeps "permission denied" out of home's log.
	mayReadVerifiersSQL = `
		SELECT pg_catalog.bool_and(pg_catalog.has_column_privilege('pg_catalog.pg_authid', name, 'SELECT'))
		FROM (VALUES ('rolname'), ('rolpassword'), ('rolvaliduntil')) AS needed (name)`

	// Home does not look at the expiry if it trusts the router's address.
	verifierSQL = `
		SELECT rolpassword FROM pg_catalog.pg_authid
		WHERE rolname = $1 AND rolpassword IS NOT NULL
		  AND (rolvaliduntil IS NULL OR rolvaliduntil >= pg_catalog.statement_timestamp())`
)

// ReadVerifier is the usual body of Config.Verifier. It reads role's SCRAM verifier over the router's own
// connection to home. It returns "" if it may not read verifiers or this one is MD5, and ErrNoPassword
// if it may and there is none; home is still usable then.
func ReadVerifier(ctx context.Context, home *pgconn.PgConn, role string) (string, error) {
	mayRead := home.ExecParams(ctx, mayReadVerifiersSQL, nil, nil, nil, nil).Read()
	if mayRead.Err != nil || string(mayRead.Rows[0][0]) != "t" {
		return "", mayRead.Err
	}

	found := home.ExecParams(ctx, verifierSQL, [][]byte{[]byte(role)}, nil, nil, nil).Read()
	if found.Err != nil && sqlerr.From(found.Err).Code != pgerrcode.CharacterNotInRepertoire { // no role has such a name
		return "", found.Err
	}
	if len(found.Rows) == 0 {
		return "", ErrNoPassword
	}
	if verifier := string(found.Rows[0][0]); strings.HasPrefix(verifier, scram.Mechanism) {
		return verifier, nil
	}
	return "", nil
}

// NewVerifier returns a SCRAM verifier for id's password, if that is the one that home stores for its role at this moment.
// It returns "" if the router has not been given the password.
func (id *Identity) NewVerifier(ctx context.Context, home *pgconn.Config) (string, error) {
	password := id.proof().password
	if password == "" {
		return "", nil
	}
	home = home.Copy()
	home.RequireAuth = cmp.Or(home.RequireAuth, "scram-sha-256,md5") // a directory's password, or a token, is not to be stored
	conn, err := connect(ctx, &dialer{base: home, id: id, mustCheck: true})
	if err != nil {
		return "", err
	}
	closeAndWait(conn)
	return scram.NewVerifier(password)
}
