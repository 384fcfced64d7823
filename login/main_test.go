package login_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// Every role that has a password has this one.
const password = "open sesame"

const homeHBA = `
local   all by_peer   peer map=router
local   all not_peer  peer
local   all all       scram-sha-256
hostssl all by_cert   127.0.0.1/32 cert
hostssl all tls_only  127.0.0.1/32 scram-sha-256
host    all tls_only,rejected 127.0.0.1/32 reject
host    all by_clear  127.0.0.1/32 password
host    all by_md5    127.0.0.1/32 md5
host    all postgres,unprivileged,trusted,trusted_no_password,trusted_expired 127.0.0.1/32 trust
host    all all       127.0.0.1/32 scram-sha-256
`

var homeRoles = strings.ReplaceAll(`
CREATE ROLE alice LOGIN $pw;
CREATE ROLE bob LOGIN $pw;
CREATE ROLE limited LOGIN CONNECTION LIMIT 1 $pw;
CREATE ROLE trusted LOGIN $pw;
CREATE ROLE trusted_no_password LOGIN;
CREATE ROLE trusted_expired LOGIN $pw VALID UNTIL '2001-01-01';
CREATE ROLE expired LOGIN $pw VALID UNTIL '2001-01-01';
CREATE ROLE no_password LOGIN;
CREATE ROLE no_login $pw;
CREATE ROLE tls_only $pw;
CREATE ROLE rejected LOGIN $pw;
CREATE ROLE unprivileged LOGIN;
CREATE ROLE by_peer LOGIN;
CREATE ROLE by_cert LOGIN;
CREATE ROLE by_clear LOGIN $pw;
SET password_encryption = md5;
CREATE ROLE by_md5 LOGIN $pw;
RESET password_encryption;
REVOKE CONNECT ON DATABASE template1 FROM PUBLIC;
`, "$pw", "PASSWORD '"+password+"'")

var (
	home, target *fixtures.Server // target has no TLS, and asks all but its superuser for a password

	dir               string // holds home's Unix socket and the certificate
	certFile, keyFile string // of home, of the gate, and of the client by_cert
	serverTLS         *tls.Config
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	ctx := context.Background()
	sandbox, err := fixtures.NewSandbox("true")
	if err != nil {
		return err
	}
	defer sandbox.Close()
	dir = sandbox.Dir

	cert, key, err := makeCertificate()
	if err != nil {
		return err
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	home, err = fixtures.Start(ctx, fixtures.Options{
		HBA:      homeHBA,
		Settings: map[string]string{"ssl": "on", "ssl_ca_file": "server.crt", "unix_socket_directories": dir},
		Files:    map[string]string{"server.crt": cert, "server.key": key, "pg_ident.conf": fmt.Sprintf("router %q by_peer\n", me.Username)},
	})
	if err != nil {
		return err
	}
	defer home.Close()
	target, err = fixtures.Start(ctx, fixtures.Options{HBA: "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"})
	if err != nil {
		return err
	}
	defer target.Close()
	if err := fixtures.Exec(ctx, home.URL("postgres"), homeRoles); err != nil {
		return err
	}
	m.Run()
	return nil
}

func makeCertificate() (cert, key string, err error) {
	c, err := fixtures.NewCertificate("by_cert")
	if err != nil {
		return "", "", err
	}
	serverTLS = c.TLS
	certFile, keyFile = filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	return c.Cert, c.Key, errors.Join(os.WriteFile(certFile, []byte(c.Cert), 0o600), os.WriteFile(keyFile, []byte(c.Key), 0o600))
}

// conninfo names a port on loopback. Later settings override earlier ones.
func conninfo(port int, settings string) string {
	return fmt.Sprintf("host=127.0.0.1 port=%d dbname=postgres user=postgres sslmode=disable %s", port, settings)
}

func verifyFull() string { return " sslmode=verify-full sslrootcert=" + certFile }

func configFor(t *testing.T, port int, settings string) *pgconn.Config {
	t.Helper()
	config, err := pgconn.ParseConfig(conninfo(port, settings))
	pgtest.Must(t, err)
	return config
}

// An outcome is a SQLSTATE with a part of the message or hint. The zero value is success.
type outcome struct{ code, text string }

var wrongPassword = outcome{"28P01", "password authentication failed for user"}

func (want outcome) check(t *testing.T, err error) {
	t.Helper()
	if want.code == "" {
		pgtest.Must(t, err)
		return
	}
	got, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || got.Code != want.code || !strings.Contains(got.Message+" "+got.Hint, want.text) {
		t.Fatalf("got %v, want %s with %q", err, want.code, want.text)
	}
	if strings.Contains(err.Error()+got.Detail+got.Hint, password) {
		t.Fatalf("the password shows in %v", err)
	}
}
