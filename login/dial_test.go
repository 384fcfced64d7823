package login_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/quote"
)

// dial logs in, which must succeed and give a session of id's role.
func dial(t *testing.T, base *pgconn.Config, id *login.Identity) (*pgconn.HijackedConn, *pgconn.PgConn) {
	t.Helper()
	hijacked, err := login.Dial(t.Context(), base, id, nil)
	pgtest.Must(t, err)
	conn, err := pgconn.Construct(hijacked)
	pgtest.Must(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	if got := pgtest.Rows(t, conn, "SELECT session_user")[0]; got != id.Role {
		t.Fatalf("logged in as %s, want %s", got, id.Role)
	}
	return hijacked, conn
}

func TestClientKeyPassesThrough(t *testing.T) {
	verifier, err := login.ReadVerifier(t.Context(), pgtest.Connect(t, home.URL("postgres")), "alice")
	pgtest.Must(t, err)
	pgtest.Exec(t, pgtest.Connect(t, target.URL("postgres")), fmt.Sprintf(
		"DROP ROLE IF EXISTS alice, bob; CREATE ROLE alice LOGIN PASSWORD %s; CREATE ROLE bob LOGIN PASSWORD %s",
		quote.Literal(verifier), quote.Literal(password)))
	base := configFor(t, target.Port, "")
	d := openDoor(t, doorOptions{Config: login.Config{TLS: serverTLS}, hba: "host all all all password"})

	t.Run("same verifier", func(t *testing.T) {
		dial(t, base, d.admit(t, "user=alice").Identity)
	})
	t.Run("same password, another salt", func(t *testing.T) {
		_, err := login.Dial(t.Context(), base, d.admit(t, "user=bob").Identity, nil)
		outcome{"28P01", "pg_authid.rolpassword"}.check(t, err)
	})
	t.Run("another salt, and the password taken over TLS", func(t *testing.T) {
		dial(t, base, d.admit(t, "user=bob"+verifyFull()).Identity)
	})
	t.Run("a server that wants the password itself", func(t *testing.T) {
		id := *d.admit(t, "user=alice").Identity
		id.Role = "by_md5"
		_, err := login.Dial(t.Context(), configFor(t, home.Port, ""), &id, nil)
		outcome{"28P01", "logged in with SCRAM"}.check(t, err)
	})
}

func TestNothingOfTheRoutersIsBorrowed(t *testing.T) {
	passfile := filepath.Join(t.TempDir(), "pgpass")
	pgtest.Must(t, os.WriteFile(passfile, []byte("*:*:*:*:"+password), 0o600))
	for name, c := range map[string]struct {
		settings string
		want     outcome
	}{
		"password":    {"user=alice password='" + password + "'", outcome{"28P01", "logged in without one"}},
		"pgpass":      {"user=alice passfile=" + passfile, outcome{"28P01", "logged in without one"}},
		"certificate": {"user=by_cert sslcert=" + certFile + " sslkey=" + keyFile + verifyFull(), outcome{"28000", "client certificate"}},
		"OS user":     {"user=by_peer host=" + dir, outcome{"28000", "OS identity"}},
	} {
		t.Run(name, func(t *testing.T) {
			pgtest.Connect(t, conninfo(home.Port, c.settings)) // the router itself gets in this way
			base := configFor(t, home.Port, c.settings)
			_, err := login.Dial(t.Context(), base, &login.Identity{Role: base.User}, nil)
			c.want.check(t, err)
		})
	}
}

func TestDialWithAPassword(t *testing.T) {
	for _, c := range []struct {
		role, settings string
		want           outcome
	}{
		{"alice", "", outcome{}},
		{"alice", "dbname=''", outcome{}}, // the router's role names the database
		{"alice", "host=" + dir, outcome{}},
		{"alice", "host=" + t.TempDir() + ",127.0.0.1 target_session_attrs=primary", outcome{}},
		{"alice", "channel_binding=require require_auth=scram-sha-256" + verifyFull(), outcome{}},
		{"alice", "channel_binding=require", outcome{"28000", "channel_binding=require"}},
		{"trusted", "require_auth=!none", outcome{"28000", "require_auth"}},
		{"by_md5", "require_auth=!password,!none", outcome{}},
		{"by_clear", verifyFull(), outcome{}},
		{"by_clear", "require_auth=scram-sha-256,md5" + verifyFull(), outcome{"28000", "require_auth"}},
		{"by_clear", "", outcome{"28000", "in clear"}},
		{"tls_only", "sslmode=prefer", outcome{"28000", "not permitted to log in"}},
		{"tls_only", "sslmode=allow", outcome{"28000", "not permitted to log in"}},
		{"expired", "", wrongPassword},
	} {
		t.Run(c.role, func(t *testing.T) {
			base, id := configFor(t, home.Port, c.settings), login.WithPassword(c.role, password)
			if c.want == (outcome{}) {
				dial(t, base, id)
				return
			}
			_, err := login.Dial(t.Context(), base, id, nil)
			c.want.check(t, err)
		})
	}
}

func TestDialChecksTheServer(t *testing.T) {
	for settings, want := range map[string]string{
		"target_session_attrs=standby": "not in hot standby",
		"sslmode=verify-full":          "certificate",
	} {
		_, err := login.Dial(t.Context(), configFor(t, home.Port, settings), login.WithPassword("alice", password), nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

// mockServer returns a configuration whose connections lead to script, after the start-up packet.
func mockServer(t *testing.T, script func(*pgproto3.Backend)) *pgconn.Config {
	config := configFor(t, home.Port, "")
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			backend := pgproto3.NewBackend(far, far)
			if _, err := backend.ReceiveStartupMessage(); err == nil {
				script(backend)
			}
		}()
		return near, nil
	}
	return config
}

func TestServerMustProveThatItHasTheVerifier(t *testing.T) {
	for want, last := range map[string]pgproto3.BackendMessage{
		"signature is wrong":        &pgproto3.AuthenticationSASLFinal{Data: []byte("v=AAAA")},
		"AuthenticationOk in place": &pgproto3.AuthenticationOk{},
	} {
		base := mockServer(t, func(backend *pgproto3.Backend) {
			ask := func(request pgproto3.BackendMessage, answerType uint32) pgproto3.FrontendMessage {
				backend.Send(request)
				_ = errors.Join(backend.Flush(), backend.SetAuthType(answerType)) // a failure shows in Dial's error
				answer, _ := backend.Receive()
				return answer
			}
			first := ask(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{"SCRAM-SHA-256"}}, pgproto3.AuthTypeSASL)
			_, nonce, _ := strings.Cut(string(first.(*pgproto3.SASLInitialResponse).Data), ",r=")
			ask(&pgproto3.AuthenticationSASLContinue{Data: []byte("r=" + nonce + "x,s=AAAA,i=1")}, pgproto3.AuthTypeSASLContinue)
			ask(last, pgproto3.AuthTypeSASLFinal)
		})
		_, err := login.Dial(t.Context(), base, login.WithPassword("alice", password), nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDialTimesOut(t *testing.T) {
	base := mockServer(t, func(*pgproto3.Backend) { <-t.Context().Done() })
	base.ConnectTimeout = 20 * time.Millisecond
	if _, err := login.Dial(t.Context(), base, &login.Identity{Role: "alice"}, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestCancel(t *testing.T) {
	admin := pgtest.Connect(t, home.URL("postgres"))
	for name, settings := range map[string]string{
		"TCP": "", "TLS": verifyFull(), "second Unix socket": "host=" + t.TempDir() + "," + dir,
	} {
		t.Run(name, func(t *testing.T) {
			hijacked, conn := dial(t, configFor(t, home.Port, settings), login.WithPassword("alice", password))
			sleep := conn.Exec(t.Context(), "SELECT pg_sleep(30)")
			asleep := fmt.Sprintf("SELECT 1 FROM pg_stat_activity WHERE pid = %d AND wait_event = 'PgSleep'", hijacked.PID)
			for len(pgtest.Rows(t, admin, asleep)) == 0 {
				time.Sleep(time.Millisecond)
			}
			pgtest.Must(t, login.Cancel(t.Context(), hijacked))
			outcome{"57014", "user request"}.check(t, sleep.Close())
		})
	}
}
