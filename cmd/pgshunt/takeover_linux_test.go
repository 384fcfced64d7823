package main

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestTakeOverLosesNoConnection(t *testing.T) {
	s := newSite(t)
	router := s.start("--take-over") // from nobody
	s.addAccounts()

	ctx, stop := context.WithCancel(t.Context())
	var (
		clients sync.WaitGroup
		visits  atomic.Int64
	)
	defer clients.Wait()
	defer stop()
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil {
				if err := fixtures.Exec(t.Context(), s.url, "INSERT INTO accounts VALUES (1), (11)"); err != nil {
					t.Error(err)
					return
				}
				visits.Add(1)
			}
		})
	}
	for range 3 {
		before := visits.Load()
		pgtest.Eventually(t, "clients come", func() bool { return visits.Load() > before+10 })
		next := s.start("--take-over")
		s.wantStatus("/readyz", http.StatusOK)
		router.exits(0)
		router = next
	}
	stop()
	clients.Wait()
	pgtest.Want(t, s.connect(), "SELECT count(*) / 2 FROM accounts", strconv.FormatInt(visits.Load(), 10))
	t.Log(visits.Load(), "connections")
}

func TestTakeOverKeepsTheQueue(t *testing.T) {
	s := newSite(t)
	old := s.start()
	old.signal(syscall.SIGSTOP)
	var clients sync.WaitGroup
	defer clients.Wait()
	for range 20 {
		socket, err := net.Dial("tcp", s.listen)
		pgtest.Must(t, err)
		config, err := pgconn.ParseConfig(s.url)
		pgtest.Must(t, err)
		config.Fallbacks, config.TLSConfig = nil, nil
		config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return socket, nil }
		clients.Go(func() {
			conn, err := pgconn.ConnectConfig(t.Context(), config)
			if err != nil {
				t.Error(err)
				return
			}
			conn.Close(t.Context())
		})
	}
	next := s.launch("--take-over")
	next.logs("asking for the port")
	old.signal(syscall.SIGCONT)
	old.exits(0)
}

func TestTakeOverDrainsAndPassesOnCancels(t *testing.T) {
	s := newSite(t)
	first := s.start()
	idle, open, sleeping := s.connect(), s.connect(), s.connect()
	pgtest.Exec(t, open, "BEGIN; CREATE TABLE notes ()")
	slept := s.sleep(sleeping)
	second := s.start("--take-over", "--metrics", freeAddress(t))
	second.logs("took over")
	first.signal(syscall.SIGTERM) // as a supervisor would; it is not the second signal
	third := s.start("--take-over")
	second.logs(`"stopped"`)

	newcomer := s.connect() // it has the number that one of first's clients has
	newcomerSlept := s.sleep(newcomer)
	wantDismissed(t, idle)
	pgtest.Exec(t, open, "COMMIT")
	pgtest.Must(t, sleeping.CancelRequest(t.Context()))
	pgtest.WantCode(t, <-slept, pgerrcode.QueryCanceled)
	first.exits(0)
	second.exits(0)
	pgtest.Want(t, s.connect(), "SELECT count(*) FROM shunt.clients, pg_class WHERE relname = 'notes' AND statement ~ 'pg_sleep' AND state = 'active'", "1")

	third.signal(syscall.SIGTERM) // a draining router can be replaced too
	third.logs("draining")
	s.start("--take-over")
	s.wantStatus("/readyz", http.StatusOK)
	pgtest.Must(t, s.tryConnect(s.url))
	pgtest.Must(t, newcomer.CancelRequest(t.Context()))
	pgtest.WantCode(t, <-newcomerSlept, pgerrcode.QueryCanceled)
	third.exits(0)
}

func TestAPortIsNotSharedOrTakenByMistake(t *testing.T) {
	s := newSite(t)
	router := s.start()
	conn := s.connect()
	stranger, err := net.Listen("tcp", "127.0.0.1:0")
	pgtest.Must(t, err)
	defer stranger.Close()
	for want, flags := range map[string][]string{
		"replace the router there with --take-over": {},
		"serves another home":                       {"--take-over", "--home", routertest.Cluster(t, 0).Home.URL},
		"choose another address with --metrics":     {"--take-over", "--metrics", stranger.Addr().String()},
		"no router offers it":                       {"--take-over", "--listen", stranger.Addr().String()},
		"no such file":                              {"--take-over", "--hba", t.TempDir() + "/missing"},
	} {
		mistake := s.launch(flags...)
		mistake.exits(1)
		contains(t, mistake.log(), want)
		pgtest.Must(t, s.tryConnect(s.url))
	}
	pgtest.Want(t, conn, "SELECT 1", "1")
	s.wantStatus("/readyz", http.StatusOK)
	if strings.Contains(router.log(), "draining") {
		t.Error("the router has begun to drain")
	}
}
