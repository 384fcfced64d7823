package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

var canPrepare = fixtures.Options{Installation: fixtures.ForTargets, Settings: map[string]string{"max_prepared_transactions": "200"}}

// awaitReplay returns once a standby has all that its primary has flushed.
func awaitReplay(t *testing.T, primary, standby *fixtures.Server) {
	t.Helper()
	lsn := pgtest.Rows(t, pgtest.Connect(t, primary.URL("postgres")), "SELECT pg_current_wal_flush_lsn()")[0]
	pgtest.Await(t, pgtest.Connect(t, standby.URL("postgres")), "SELECT pg_last_wal_replay_lsn() >= '"+lsn+"'", "t")
}

// Home and t1 share a server, which has a chain of standbys. Each takes over in turn, from a primary that fails in another way.
func TestServiceFollowsAPromotion(t *testing.T) {
	t.Parallel()
	servers := []*fixtures.Server{pgtest.Start(t, canPrepare)}
	pgtest.Must(t, fixtures.Exec(t.Context(), servers[0].URL("postgres"), "CREATE DATABASE home", "CREATE DATABASE t1"))
	c, err := cluster.New(t.Context(), servers[0].URL("home"), servers[0].URL("t1"), pgtest.Database(t, pgtest.Shared(t, 1)))
	pgtest.Must(t, err)
	pgtest.Must(t, c.Accept(t.Context(), "public"))
	for i := range 3 {
		servers = append(servers, pgtest.Standby(t, servers[i], nil))
	}
	var taps []*wiretap
	var hosts []string
	for i, s := range servers {
		taps = append(taps, tap(t, s.URL("postgres")))
		address, err := url.Parse(taps[i].url)
		pgtest.Must(t, err)
		hosts = append(hosts, address.Host)
	}
	anyOf := func(database string) string { // neither the first primary nor the last comes first
		return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", strings.Join([]string{hosts[1], hosts[0], hosts[3], hosts[2]}, ","), database)
	}
	c.Home.URL, c.Targets[0].URL = anyOf("home"), anyOf("t1")
	r := routertest.Serve(t, c, server.Config{})
	pgtest.Must(t, c.AddTargets(t.Context(), r.URL))
	conn := r.Connect(t)
	pgtest.Exec(t, conn, "CALL shunt.enable_routing();"+threeTables)

	// The first primary dies between a commit's decision and its second phase.
	taps[0].trap.Store(&trap{text: "COMMIT PREPARED", spring: func() { taps[0].setDown(true) }})
	pgtest.Exec(t, conn, addOne)
	failures := []func(){
		func() { pgtest.Must(t, servers[0].Stop()) },
		func() { taps[1].freeze(t) },
		func() {}, // it does not know that it has been replaced
	}
	for i, fail := range failures {
		old, next := servers[i], servers[i+1]
		awaitReplay(t, old, next)
		fail()
		pgtest.Must(t, next.Promote(t.Context()))
		promoted, port := time.Now(), fmt.Sprint(next.Port)
		pgtest.Within(t, 5*time.Second, "home and t1 are on the new primary", func() bool {
			fresh, err := pgconn.Connect(t.Context(), r.URL)
			if err != nil {
				return false
			}
			defer fresh.Close(t.Context())
			results, err := conn.Exec(t.Context(), "SELECT current_setting('port') FROM h; SELECT current_setting('port') FROM a;"+sums).ReadAll()
			return err == nil && string(results[0].Rows[0][0]) == port && string(results[1].Rows[0][0]) == port
		})
		pgtest.Want(t, conn, sums, fmt.Sprintf("%d|%[1]d|%[1]d", i+1))
		pgtest.Exec(t, conn, addOne)
		if took := time.Since(promoted); took > 5*time.Second {
			t.Errorf("promotion %d: the first commit took %s", i+1, took)
		} else {
			t.Logf("promotion %d: the first commit came after %s", i+1, took)
		}
	}

	// Now two replaced primaries answer, and they serve neither a new router nor one that has lost the true primary.
	taps[0].setDown(false)
	pgtest.Must(t, servers[0].Resume(t.Context()))
	pgtest.Want(t, routertest.Serve(t, c, server.Config{}).Connect(t), sums, "4|4|4")
	taps[3].setDown(true)
	for range 10 {
		lacks(t, conn, "SELECT n FROM h", "home")
		time.Sleep(100 * time.Millisecond)
	}
	taps[3].setDown(false)
	awaitService(t, conn, sums)
	pgtest.Want(t, conn, sums, "4|4|4")
}

func TestADemotedServerServesNothing(t *testing.T) {
	t.Parallel()
	first := pgtest.Start(t, canPrepare)
	c := routertest.ClusterOn(t, pgtest.Shared(t, 0), first, pgtest.Shared(t, 1))
	conn := routertest.Ready(t, c, server.Config{}).Connect(t)
	pgtest.Exec(t, conn, threeTables)
	pgtest.Exec(t, conn, "SELECT n FROM a")
	pgtest.Must(t, first.Stop())
	pgtest.Must(t, first.ResumeAsStandby(t.Context(), &fixtures.Server{Port: first.Port}))
	lacks(t, conn, "SELECT n FROM a", `"t1"`)
	pgtest.Must(t, first.Promote(t.Context()))
	awaitService(t, conn, "UPDATE a SET n = 1")
}
