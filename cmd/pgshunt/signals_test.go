package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// wantDismissed requires an idle client to be told that the router is shutting down.
func wantDismissed(t testing.TB, conn *pgconn.PgConn) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), pgtest.Patience)
	defer cancel()
	pgtest.WantCode(t, conn.WaitForNotification(ctx), pgerrcode.AdminShutdown)
}

func TestSIGTERMDrains(t *testing.T) {
	s := newSite(t)
	router := s.start()
	s.addAccounts()
	idle, listening, writing, failed, batch, sleeping := s.connect(), s.connect(), s.connect(), s.connect(), s.connect(), s.connect()
	pgtest.Exec(t, listening, "LISTEN news")
	pgtest.Exec(t, writing, "BEGIN; INSERT INTO accounts VALUES (1)")
	pgtest.Fails(t, failed, "BEGIN; SAVEPOINT s; SELECT 1/0", pgerrcode.DivisionByZero)
	pipeline := batch.StartPipeline(t.Context()) // its transaction is implicit, and open until Sync
	pipeline.SendQueryParams("INSERT INTO accounts VALUES (2)", nil, nil, nil, nil)
	pipeline.SendFlushRequest()
	pgtest.Must(t, pipeline.Flush())
	results, err := pipeline.GetResults()
	pgtest.Must(t, err)
	pgtest.Must(t, results.(*pgconn.ResultReader).Read().Err)
	slept := s.sleep(sleeping)
	s.wantStatus("/readyz", http.StatusOK)

	router.signal(syscall.SIGTERM)
	wantDismissed(t, idle)
	wantDismissed(t, listening)
	s.wantStatus("/readyz", http.StatusServiceUnavailable)
	s.wantStatus("/healthz", http.StatusOK)
	pgtest.WantCode(t, s.tryConnect(s.url), pgerrcode.CannotConnectNow)

	pgtest.Exec(t, writing, "INSERT INTO accounts VALUES (11)")
	pgtest.Exec(t, writing, "COMMIT")
	wantDismissed(t, writing)
	pgtest.Exec(t, failed, "ROLLBACK TO s; INSERT INTO accounts VALUES (3); COMMIT")
	pgtest.Must(t, pipeline.Sync())
	pgtest.Must(t, pipeline.Close())
	pgtest.Must(t, sleeping.CancelRequest(t.Context()))
	pgtest.WantCode(t, <-slept, pgerrcode.QueryCanceled)
	router.exits(0)

	s.start()
	pgtest.Want(t, s.connect(), "SELECT id FROM accounts ORDER BY id", "1", "2", "3", "11")
}

func TestADrainIsCutShort(t *testing.T) {
	s := newSite(t)
	home := pgtest.Connect(t, s.Home.URL)
	pgtest.Exec(t, home, "CREATE TABLE notes (id integer)")
	for timeout, signals := range map[string]int{"100ms": 1, "5m": 2} {
		router := s.start("--drain-timeout", timeout)
		open := s.connect()
		pgtest.Exec(t, open, "BEGIN; INSERT INTO notes VALUES (1)")
		slept := s.sleep(s.connect())
		for range signals {
			router.signal(syscall.SIGTERM)
			router.logs("draining")
		}
		router.exits(0)
		wantDismissed(t, open)
		if <-slept == nil {
			t.Error("the statement ran to its end")
		}
		pgtest.Want(t, home, "BEGIN; LOCK notes NOWAIT; COMMIT; SELECT count(*) FROM notes", "0")
		pgtest.Want(t, home, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()", "0")
	}
}

func writeCertificate(t *testing.T, name, certPath, keyPath string) {
	c, err := fixtures.NewCertificate(name)
	pgtest.Must(t, err)
	pgtest.Must(t, errors.Join(os.WriteFile(certPath, []byte(c.Cert), 0o600), os.WriteFile(keyPath, []byte(c.Key), 0o600)))
}

func TestSIGHUPReloads(t *testing.T) {
	s := newSite(t)
	role := fmt.Sprint("reloaded_", time.Now().UnixNano())
	pgtest.Must(t, fixtures.Exec(t.Context(), s.Home.URL, "CREATE ROLE "+role+" LOGIN PASSWORD 'sesame' IN ROLE "+fixtures.PasswordRole))
	login, err := url.Parse(s.url)
	pgtest.Must(t, err)
	login.User, login.RawQuery = url.UserPassword(role, "sesame"), "sslmode=require&channel_binding=require"
	wantCertificate := func(want string) *pgconn.PgConn {
		t.Helper()
		conn := pgtest.Connect(t, login.String())
		if got := conn.Conn().(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName; got != want {
			t.Errorf("the certificate is %q, want %q", got, want)
		}
		return conn
	}
	dir := t.TempDir()
	cert, key, rules := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "hba")
	writeRules := func(text string) { pgtest.Must(t, os.WriteFile(rules, []byte(text), 0o600)) }
	writeCertificate(t, "first", cert, key)
	writeRules("hostssl all " + role + " all scram-sha-256")
	router := s.start("--tls-cert", cert, "--tls-key", key, "--hba", rules)
	early := wantCertificate("first")

	writeCertificate(t, "second", cert, key)
	writeRules("host all all all trust\nhost all all all magic")
	router.signal(syscall.SIGHUP)
	router.logs("cannot reload --hba; the old one stays in force")
	router.logs(rules + ":2: ")
	wantCertificate("second")
	pgtest.WantCode(t, s.tryConnect(s.url), pgerrcode.InvalidAuthorizationSpecification)

	writeCertificate(t, "third", cert, filepath.Join(dir, "another key"))
	writeRules("host all all all trust")
	router.signal(syscall.SIGHUP)
	router.logs("cannot reload --tls-cert; the old one stays in force")
	router.logs("reloaded --hba")
	expiry := wantCertificate("second").Conn().(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter
	pgtest.Must(t, s.tryConnect(s.url))
	pgtest.Want(t, early, "SELECT DISTINCT tls FROM shunt.clients WHERE role = user", "t")
	_, metrics := s.get("/metrics")
	for _, want := range []string{
		`failed{file="hba"} 0`, `failed{file="tls-cert"} 1`, fmt.Sprint("expiry_timestamp_seconds ", float64(expiry.Unix())), "pgshunt_build_info{",
	} {
		contains(t, metrics, want)
	}
}

func TestSystemdIsTold(t *testing.T) {
	s := newSite(t)
	dir, err := os.MkdirTemp("", "notify") // a socket's path must be short
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, os.RemoveAll(dir)) })
	systemd, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	pgtest.Must(t, err)
	defer systemd.Close()
	pgtest.Must(t, systemd.SetDeadline(time.Now().Add(pgtest.Patience)))
	hears := func(want string) {
		t.Helper()
		packet := make([]byte, 100)
		size, _, err := systemd.ReadFrom(packet)
		pgtest.Must(t, err)
		contains(t, string(packet[:size]), want)
	}
	t.Setenv("NOTIFY_SOCKET", systemd.LocalAddr().String())
	router := s.launch()
	hears("READY=1")
	router.signal(syscall.SIGHUP)
	router.logs("nothing to reload")
	pgtest.Must(t, s.tryConnect(s.url))
	router.signal(syscall.SIGTERM)
	hears("STOPPING=1")
	router.exits(0)
}

func TestSIGUSR1EmptiesTheStatements(t *testing.T) {
	s := newSite(t)
	router := s.start()
	conn := s.connect()
	const calls = "SELECT calls FROM shunt.statements WHERE statement = 'SELECT ? AS counted'"
	pgtest.Exec(t, conn, "SELECT 1 AS counted")
	pgtest.Want(t, conn, calls, "1")
	router.signal(syscall.SIGUSR1)
	router.logs("emptied shunt.statements")
	pgtest.Want(t, conn, calls)
}
