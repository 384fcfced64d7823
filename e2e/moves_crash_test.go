package e2e

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

var everyVictim = flag.Bool("moves.victims", false, "at each step of a move, also crash the source, the destination and home")

// A moveStep is a request that the mover sends to a database. If late, the crash comes once the database has run it.
type moveStep struct {
	to, text string
	late     bool
	// alsoCrash names a server that crashes at this step even without -moves.victims.
	alsoCrash string
}

var moveSteps = []moveStep{
	{to: "source", text: "CREATE PUBLICATION", late: true},
	{to: "source", text: "SET TRANSACTION SNAPSHOT"},
	{to: "source", text: "COPY (SELECT"},
	{to: "destination", text: "shunt.digest"},
	{to: "home", text: "shunt.restore_calls", late: true},
	{to: "source", text: "IN ACCESS EXCLUSIVE MODE", late: true},
	{to: "destination", text: "shunt.fence_reads", late: true},
	{to: "home", text: "shunt.put_strays", late: true},
	{to: "home", text: "shunt.finish_move", alsoCrash: "destination"}, // the targets have committed
	{to: "home", text: "shunt.finish_change", late: true},
	{to: "source", text: "DELETE FROM ONLY", alsoCrash: "source"}, // home has committed
	{to: "home", text: "shunt.forget_strays"},
	{to: "home", text: "shunt.forget_leftovers"},
}

// TestTheBankSurvivesMoves runs the bank through two routers, while a third splits and moves its partitions and is killed at each step.
func TestTheBankSurvivesMoves(t *testing.T) {
	c := routertest.StartCluster(t, "bank", 3, fixtures.Options{Settings: map[string]string{"wal_level": "logical"}})
	// Only the mover reaches home through a wiretap, but all routers reach the targets through theirs.
	tapped := &cluster.Cluster{Home: c.Home, Targets: slices.Clone(c.Targets)}
	taps, servers := map[string]*wiretap{}, map[string]*fixtures.Server{}
	for _, db := range tapped.Databases() {
		taps[db.Name], servers[db.Name] = tap(t, db.URL), db.Server
		db.URL = taps[db.Name].url
	}
	pgtest.Must(t, c.Accept(t.Context(), "public"))
	third := tapped.Targets[2]
	tapped.Targets = tapped.Targets[:2]
	routers, mover := []*routerProcess{startRouterProcess(t, c), startRouterProcess(t, c)}, startRouterProcess(t, tapped)
	pgtest.Must(t, tapped.EnableRouting(t.Context(), routers[0].url))
	b := openBank(t, routers, 2, 1)
	defer b.stop()
	b.awaitBusiness(100, 30)
	pgtest.Must(t, fixtures.Exec(t.Context(), mover.url, alwaysOnline, fmt.Sprintf("CALL shunt.add_target('t3', '%s')", third.URL),
		"CALL shunt.rebalance('accounts'); CALL shunt.rebalance('transfers')"))

	atHome := func(sql string) []string {
		conn := pgtest.Connect(t, c.Home.URL)
		defer conn.Close(t.Context())
		return pgtest.Rows(t, conn, sql)
	}
	var moved, undone int
	for i, step := range moveSteps {
		victims := []string{"mover"}
		if *everyVictim {
			victims = append(victims, "source", "destination", "home")
		} else if step.alsoCrash != "" {
			victims = append(victims, step.alsoCrash)
		}
		for _, victim := range victims {
			where := fmt.Sprintf("SELECT target FROM shunt.partitions WHERE object_name = 'accounts' AND partition = shunt.partition_of('accounts', %d)", i)
			source := atHome(where)[0]
			roles := map[string]string{"home": "home", "source": source, "destination": map[string]string{"t1": "t2", "t2": "t3", "t3": "t1"}[source]}
			crash := mover.kill
			if victim != "mover" {
				crash = func() { pgtest.Must(t, servers[roles[victim]].Stop()) }
			}
			sprung := make(chan struct{})
			taps[roles[step.to]].trap.Store(&trap{text: step.text, late: step.late, spring: func() { crash(); close(sprung) }})
			_ = fixtures.Exec(t.Context(), mover.url, alwaysOnline, fmt.Sprintf(`CALL shunt.split_partition('accounts', shunt.partition_of('accounts', %[1]d));
				CALL shunt.move_partition('accounts', shunt.partition_of('accounts', %[1]d), '%[2]s')`, i, roles["destination"])) // either outcome is right
			select {
			case <-sprung:
			case <-time.After(pgtest.Patience):
				t.Fatalf("the move never came to %+v", step)
			}
			if victim == "mover" {
				b.awaitTidy(atHome) // the other routers must see to it
				mover.start(t)
			} else {
				pgtest.Must(t, servers[roles[victim]].Resume(t.Context()))
				b.awaitTidy(atHome)
			}
			if atHome(where)[0] == source {
				undone++
			} else {
				moved++
			}
		}
	}
	b.awaitBusiness(100, 30)
	b.stop()
	b.checkBooks(c, pgtest.Connect(t, routers[0].url))
	requireTidy(t, c)
	if moved == 0 || undone == 0 {
		t.Error("the moves all had one outcome")
	}
	t.Logf("%d moves took effect and %d were undone; %d of %d transfers acknowledged; %d audits",
		moved, undone, b.committed.Load(), b.lastID.Load(), b.audited.Load())
}

// awaitTidy returns once no move is left, and a few more transfers and audits have succeeded.
func (b *bank) awaitTidy(atHome func(sql string) []string) {
	pgtest.Eventually(b, "the move is tidied", func() bool { return atHome("TABLE shunt.move") == nil })
	b.awaitBusiness(5, 5)
}
