package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

var everyVictim = flag.Bool("moves.victims", false, "at each step of a move, also crash the source, the destination and home")

// A moveStep is a request that the mover sends to a database. If late, the blow falls once the database has run it.
type moveStep struct {
	to, text string
	late     bool
}

var moveSteps = []moveStep{
	{"source", "CREATE PUBLICATION", true},
	{"source", "SET TRANSACTION SNAPSHOT", false},
	{"source", "COPY (SELECT", false},
	{"destination", "shunt.digest", false},
	{"home", "shunt.restore_calls", true},
	{"source", "IN ACCESS EXCLUSIVE MODE", true},
	{"destination", "shunt.fence_reads", true},
	{"home", "shunt.put_strays", true},
	{"home", "shunt.finish_move", false}, // the targets have committed
	{"home", "shunt.finish_change", true},
	{"source", "DELETE FROM ONLY", false}, // home has committed
	{"home", "shunt.forget_strays", false},
	{"home", "shunt.forget_leftovers", false},
}

// TestTheBankSurvivesMoves runs the bank through two routers, while a third splits and moves its partitions and is killed at each step.
func TestTheBankSurvivesMoves(t *testing.T) {
	c, err := cluster.Start(t.Context(), "bank", 3, fixtures.Options{Settings: map[string]string{"wal_level": "logical"}})
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, c.Close()) })
	tapped, taps, servers := &cluster.Cluster{Home: c.Home, Targets: append([]cluster.Database{}, c.Targets...)}, map[string]*wiretap{}, map[string]*fixtures.Server{}
	for _, db := range tapped.Databases() {
		taps[db.Name], servers[db.Name] = tap(t, db.URL), db.Server
		db.URL = taps[db.Name].url
	}
	third := tapped.Targets[2]
	tapped.Targets = tapped.Targets[:2]
	routers, mover := []*routerProcess{startRouterProcess(t, c), startRouterProcess(t, c)}, startRouterProcess(t, tapped)
	pgtest.Must(t, errors.Join(c.Accept(t.Context(), "public"), tapped.AddTargets(t.Context(), routers[0].url),
		fixtures.Exec(t.Context(), routers[0].url, "CALL shunt.enable_routing()", bankSchema)))

	b := &bank{T: t, present: map[string]bool{}}
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for _, router := range routers {
		for _, work := range []func(*pgconn.PgConn) error{b.transfer, b.transfer, b.audit} {
			clients.Go(func() { b.client(ctx, router.url, work) })
		}
	}
	b.awaitBusiness()
	pgtest.Must(t, fixtures.Exec(t.Context(), mover.url, alwaysOnline, fmt.Sprintf("CALL shunt.add_target('t3', '%s')", third.URL),
		"CALL shunt.rebalance('accounts'); CALL shunt.rebalance('transfers')"))

	atHome := func(sql string) []string {
		conn := pgtest.Connect(t, c.Home.URL)
		defer conn.Close(t.Context())
		return pgtest.Rows(t, conn, sql)
	}
	outcomes := map[bool]int{}
	for i, step := range moveSteps {
		victims := []string{"mover"}
		if *everyVictim {
			victims = append(victims, "source", "destination", "home")
		} else if i == 8 || i == 10 {
			victims = append(victims, map[int]string{8: "destination", 10: "source"}[i])
		}
		for _, victim := range victims {
			where := fmt.Sprintf("SELECT target FROM shunt.partitions WHERE object_name = 'accounts' AND partition = shunt.partition_of('accounts', %d)", i)
			source := atHome(where)[0]
			roles := map[string]string{"home": "home", "source": source, "destination": map[string]string{"t1": "t2", "t2": "t3", "t3": "t1"}[source]}
			blow := mover.kill
			if victim != "mover" {
				blow = func() { pgtest.Must(t, servers[roles[victim]].Stop()) }
			}
			sprung := make(chan struct{})
			taps[roles[step.to]].trap.Store(&trap{text: step.text, late: step.late, spring: func() { blow(); close(sprung) }})
			_ = fixtures.Exec(t.Context(), mover.url, alwaysOnline, fmt.Sprintf(`CALL shunt.split_partition('accounts', shunt.partition_of('accounts', %[1]d));
				CALL shunt.move_partition('accounts', shunt.partition_of('accounts', %[1]d), '%[2]s')`, i, roles["destination"])) // either outcome is right
			select {
			case <-sprung:
			case <-time.After(time.Minute):
				t.Fatalf("the move never came to %+v", step)
			}
			if victim == "mover" {
				b.awaitTidy(atHome) // the other routers must see to it
				mover.start(t)
			} else {
				pgtest.Must(t, servers[roles[victim]].Resume(t.Context()))
				b.awaitTidy(atHome)
			}
			outcomes[atHome(where)[0] != source]++
		}
	}
	b.awaitBusiness()
	stop()
	clients.Wait()
	b.checkBooks(c, pgtest.Connect(t, routers[0].url))
	requireTidy(t, c)
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Error("the moves all had one outcome")
	}
	t.Logf("%d moves took effect and %d were undone; %d of %d transfers acknowledged; %d audits",
		outcomes[true], outcomes[false], b.committed.Load(), b.lastID.Load(), b.audited.Load())
}

// awaitTidy returns once no move is left, and a few more transfers and audits have succeeded.
func (b *bank) awaitTidy(atHome func(sql string) []string) {
	pgtest.Eventually(b, "the move is tidied", func() bool { return atHome("TABLE shunt.move") == nil })
	committed, audited := b.committed.Load(), b.audited.Load()
	pgtest.Eventually(b, "business goes on", func() bool { return b.committed.Load() > committed+5 && b.audited.Load() > audited+5 })
}
