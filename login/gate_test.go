package login_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/login"
)

func TestWhoGetsIn(t *testing.T) {
	const (
		scram = " require_auth=scram-sha-256"
		plain = " require_auth=password"
		wrong = " password=wrong"
	)
	withTLS, overTLS := login.Config{TLS: serverTLS}, verifyFull()
	admitted := outcome{}

	for _, gate := range []struct {
		name    string
		opts    doorOptions
		clients map[string]outcome
	}{
		{"loopback", doorOptions{}, map[string]outcome{
			"user=trusted require_auth=none":           admitted,
			"user=trusted_no_password":                 admitted,
			"user=alice" + scram:                       admitted,
			"user=alice replication=off":               admitted,
			"user=alice max_protocol_version=3.2":      admitted,
			"user=alice" + wrong:                       wrongPassword,
			"user=nobody" + scram:                      wrongPassword,
			"user=no_password" + scram:                 wrongPassword,
			"user=expired" + scram:                     wrongPassword,
			"user=\xff" + scram:                        wrongPassword,
			"user=no_login":                            {"28000", "not permitted to log in"},
			"user=rejected":                            {"28000", "pg_hba.conf rejects"},
			"user=by_md5":                              {"28000", "only over TLS"},
			"user=alice options='-c work_mem=lots'":    {"22023", "work_mem"},
			"user=alice options='-c role=postgres'":    {"42501", "permission denied"},
			"user=alice dbname=other":                  {"3D000", `serves only database "postgres"`},
			"user=alice dbname=other" + wrong:          wrongPassword,
			"user=trusted replication=database":        {"0A000", "replication"},
			"user=trusted options='-c no_such_name=1'": {"42704", "no_such_name"},
		}},
		{"no CONNECT", doorOptions{home: "dbname=template1"}, map[string]outcome{
			"user=alice dbname=template1": {"42501", "permission denied for database"},
		}},
		{"TLS", doorOptions{Config: withTLS, home: overTLS + " channel_binding=require"}, map[string]outcome{
			"user=alice channel_binding=require" + overTLS: admitted,
			"user=alice channel_binding=disable" + overTLS: admitted,
			"user=alice sslnegotiation=direct" + overTLS:   admitted,
			"user=alice":                    admitted,
			"user=nobody" + scram + overTLS: wrongPassword,
		}},
		{"MD5", doorOptions{Config: withTLS}, map[string]outcome{
			"user=by_md5" + plain + overTLS: admitted,
			"user=by_md5" + wrong + overTLS: wrongPassword,
		}},
		{"unreadable verifiers", doorOptions{Config: withTLS, blind: true, hba: "host all all all md5"}, map[string]outcome{
			"user=alice" + plain + overTLS:     admitted,
			"user=alice" + wrong + overTLS:     wrongPassword,
			"user=alice password=''" + overTLS: wrongPassword,
			"user=nobody" + overTLS:            wrongPassword,
			"user=alice":                       {"28000", "only over TLS"},
			"user=trusted" + overTLS:           {"28000", "cannot be checked"},
		}},
		{"remote without a file", doorOptions{remote: true}, map[string]outcome{
			"user=trusted": {"28000", "--hba"},
			"user=alice":   {"28000", "--hba"},
		}},
		{"remote under trust", doorOptions{remote: true, hba: "host all bob all reject\nhost postgres all 192.0.2.0/24 trust"}, map[string]outcome{
			"user=trusted" + scram:     admitted,
			"user=trusted" + wrong:     wrongPassword,
			"user=trusted_no_password": wrongPassword,
			"user=trusted_expired":     wrongPassword,
			"user=bob":                 {"28000", `rejects host "192.0.2.7"`},
			"user=alice dbname=other":  {"28000", "has no entry"},
		}},
		{"loopback under trust", doorOptions{hba: "host all " + strings.Repeat("n", 63) + " all reject\nhost all all all trust"}, map[string]outcome{
			"user=trusted require_auth=none":  admitted,
			"user=alice" + wrong:              wrongPassword,
			"user=" + strings.Repeat("n", 70): {"28000", "rejects"},
		}},
		{"method password", doorOptions{Config: withTLS, remote: true, hba: "host all all all password"}, map[string]outcome{
			"user=alice" + plain + overTLS:               admitted,
			"user=trusted" + plain + overTLS:             admitted,
			"user=alice" + scram:                         admitted,
			"user=trusted" + wrong + overTLS:             wrongPassword,
			"user=nobody" + plain + overTLS:              wrongPassword,
			"user=trusted_no_password" + plain + overTLS: wrongPassword,
			"user=trusted_expired" + plain + overTLS:     wrongPassword,
		}},
		{"home by Unix socket", doorOptions{home: "host=" + dir}, map[string]outcome{
			"user=alice" + scram: admitted,
			"user=by_peer":       {"28000", "TCP host"},
			"user=not_peer":      {"28000", "TCP host"},
		}},
		{"home down", doorOptions{home: "host=" + t.TempDir()}, map[string]outcome{
			"user=alice": {"57P03", "cannot check the login"},
		}},
	} {
		t.Run(gate.name, func(t *testing.T) {
			gate.opts.MaxHomeConns = 1 // a slot that leaks blocks the next client
			d := openDoor(t, gate.opts)
			for settings, want := range gate.clients {
				t.Run(strings.ReplaceAll(settings, overTLS, " TLS"), func(t *testing.T) {
					_, err := d.connect(t, settings)
					want.check(t, err)
					want.check(t, (<-d.results).err)
				})
			}
		})
	}
}

func TestPsql(t *testing.T) {
	psql, err := fixtures.Binary("psql")
	pgtest.Must(t, err)
	d := openDoor(t, doorOptions{Config: login.Config{TLS: serverTLS}})
	for settings, want := range map[string]string{
		"user=trusted": "SERVED",
		"user=alice":   "SERVED",
		"user=alice channel_binding=require" + verifyFull(): "SERVED",
		"user=by_md5" + verifyFull():                        "SERVED",
		"user=alice password=wrong":                         `FATAL:  password authentication failed for user "alice"`,
		"user=by_md5":                                       "HINT:  Connect with TLS",
	} {
		info := conninfo(d.port, "password='"+password+"' "+settings)
		out, err := exec.CommandContext(t.Context(), psql, "-Xw", "-c", "SELECT", info).CombinedOutput()
		if !strings.Contains(string(out), want) {
			t.Errorf("%s: got %q (%v), want %q", settings, out, err, want)
		}
	}
}

func TestPasswordsArePreparedAsPostgreSQLDoes(t *testing.T) {
	admin := pgtest.Connect(t, home.URL("postgres"))
	d := openDoor(t, doorOptions{Config: login.Config{TLS: serverTLS}, hba: "host all all all password"})
	for name, secret := range map[string]string{
		"normalised": "\u2168\u00a0e\u0301", "mapped to nothing": "a\u00adb", "prohibited": "\u2168\u0007", "unassigned": "\u2168🙂",
	} {
		t.Run(name, func(t *testing.T) {
			pgtest.Exec(t, admin, "DROP ROLE IF EXISTS unicode; CREATE ROLE unicode LOGIN PASSWORD '"+secret+"'")
			d.admit(t, "user=unicode password='"+secret+"'"+verifyFull())
		})
	}
}

func TestArrivalHasHomeAsTheClient(t *testing.T) {
	d := openDoor(t, doorOptions{home: "application_name=router search_path=shunt", keepHome: true})
	arrival := d.admit(t, "user=limited application_name=shop options='-c work_mem=77kB'")

	if want := map[string]string{"application_name": "shop", "options": "-c work_mem=77kB"}; !maps.Equal(arrival.Params, want) {
		t.Errorf("parameters: got %v, want %v", arrival.Params, want)
	}
	got := pgtest.Rows(t, arrival.Home, "SELECT session_user; SHOW application_name; SHOW work_mem; SHOW search_path")
	if want := `[limited shop 77kB "$user", public]`; fmt.Sprint(got) != want {
		t.Errorf("session: got %v, want %v", got, want)
	}

	arrival.ReleaseHome()
	arrival.ReleaseHome()
	// The role may have one connection.
	dial(t, configFor(t, home.Port, ""), arrival.Identity)
}

func TestLoginsWaitForASlot(t *testing.T) {
	d := openDoor(t, doorOptions{Config: login.Config{MaxHomeConns: 1}, keepHome: true})
	first := d.admit(t, "user=trusted")
	d.raw(t).send(startup("user", "trusted"))
	select {
	case r := <-d.results:
		t.Fatalf("a second login ended while the only slot was held: %v", r.err)
	case <-time.After(100 * time.Millisecond):
	}

	first.ReleaseHome()
	second := <-d.results
	pgtest.Must(t, second.err)
	second.ReleaseHome()
}

func TestStalledClientsHoldNothing(t *testing.T) {
	d := openDoor(t, doorOptions{Config: login.Config{MaxHomeConns: 1}})
	for range 3 {
		stalled := d.raw(t)
		stalled.send(startup("user", "alice"))
		expect[*pgproto3.AuthenticationSASL](stalled)
	}
	d.admit(t, "user=alice")
}

func TestTimeLimit(t *testing.T) {
	d := openDoor(t, doorOptions{Config: login.Config{Timeout: 50 * time.Millisecond}})
	d.raw(t).expectRefusal(outcome{"57014", "timeout"})
}

func TestTimeLimitEndsWithTheLogin(t *testing.T) {
	const limit = time.Second
	conn, err := openDoor(t, doorOptions{Config: login.Config{Timeout: limit}}).connect(t, "user=trusted")
	pgtest.Must(t, err)
	time.Sleep(limit)
	pgtest.Exec(t, conn, "SELECT")
}

func TestClientThatLeaves(t *testing.T) {
	d := openDoor(t, doorOptions{})
	d.raw(t).conn.Close()
	prompting := d.raw(t)
	prompting.send(startup("user", "alice"))
	expect[*pgproto3.AuthenticationSASL](prompting)
	prompting.conn.Close()

	for range 2 {
		if err := (<-d.results).err; !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want io.EOF", err)
		}
	}
}

func TestCancelRequestArrives(t *testing.T) {
	d := openDoor(t, doorOptions{Config: login.Config{TLS: serverTLS}})
	for _, settings := range []string{"", verifyFull()} {
		conn, err := d.connect(t, "user=trusted"+settings)
		pgtest.Must(t, err)
		<-d.results
		pgtest.Must(t, conn.CancelRequest(context.Background()))
		got := <-d.results
		pgtest.Must(t, got.err)
		if got.Cancel.ProcessID != 7 || string(got.Cancel.SecretKey) != "1234" || got.Identity != nil {
			t.Errorf("got %+v", got.Arrival)
		}
	}
}
