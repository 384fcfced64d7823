package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

func TestACommitCutAtEachStep(t *testing.T) {
	t.Parallel()
	const lost, inDoubt, acknowledged = pgerrcode.ConnectionFailure, pgerrcode.TransactionResolutionUnknown, ""
	steps := []struct {
		text               string
		atHome, writesHome bool
		answer             string
		// commits says whether the transaction commits if the request is lost, and if only its reply is.
		commits [2]bool
	}{
		{text: "PREPARE TRANSACTION", answer: lost},
		{text: "record\x00", atHome: true, answer: inDoubt, commits: [2]bool{false, true}},
		{text: "COMMIT PREPARED", answer: acknowledged, commits: [2]bool{true, true}},
		{text: "shunt.propose", atHome: true, writesHome: true, answer: lost},
		{text: "PREPARE TRANSACTION", writesHome: true, answer: lost},
		{text: "COMMIT\x00", atHome: true, writesHome: true, answer: inDoubt, commits: [2]bool{false, true}},
		{text: "COMMIT PREPARED", writesHome: true, answer: acknowledged, commits: [2]bool{true, true}},
	}
	survivor := newTapped(t)
	var atHome, onTargets int
	for _, step := range steps {
		for variant, name := range []string{"request lost", "reply lost", "router dies before", "router dies after"} {
			late, dies := variant%2 == 1, variant >= 2
			t.Run(fmt.Sprintf("%q writing home %t %s", step.text, step.writesHome, name), func(t *testing.T) {
				home, c := tap(t, survivor.Home.URL), *survivor.Cluster
				c.Home.URL = home.url
				conn := routertest.Serve(t, &c, server.Config{}).Connect(t)
				sql := "BEGIN; UPDATE a SET n = n + 1; UPDATE b SET n = n + 1;"
				pgtest.Exec(t, conn, sql+"COMMIT") // so that the trap meets nothing that is done only once
				if onTargets++; step.writesHome {
					sql += "UPDATE h SET n = n + 1"
				}
				pgtest.Exec(t, conn, sql)

				on := survivor.t2
				if step.atHome {
					on = home
				}
				sprung := make(chan struct{})
				on.trap.Store(&trap{step.text, late, func() {
					defer close(sprung)
					for _, w := range []*wiretap{home, survivor.t1, survivor.t2} {
						w.setDown(dies)
					}
				}})
				err := pgtest.Try(t, conn, "COMMIT")
				if on.trap.Load() != nil || (err == nil) != (step.answer == acknowledged) || err != nil && pgtest.Code(err) != step.answer {
					t.Fatalf("COMMIT gave %v, want %q", err, step.answer)
				}
				<-sprung // COMMIT may fail before the last wire is down
				// A router that has died stays cut off from home, so it can recover nothing.
				survivor.t1.setDown(false)
				survivor.t2.setDown(false)

				if step.commits[variant%2] {
					if onTargets++; step.writesHome {
						atHome++
					}
				}
				want, reader := fmt.Sprintf("%d|%d|%[2]d", atHome, onTargets), survivor.Connect(t)
				pgtest.Within(t, 5*time.Second, "the targets are back", func() bool { return pgtest.Try(t, reader, sums) == nil })
				pgtest.Want(t, reader, sums, want)
				pgtest.Within(t, 5*time.Second, "recovery is done", nothingPrepared(t, survivor.direct))
				pgtest.Want(t, reader, sums, want)
			})
		}
	}
	pgtest.Within(t, 5*time.Second, "the log is empty", func() bool { return pgtest.Rows(t, survivor.direct[0], "TABLE shunt.decision") == nil })
}

func TestRecoveryLeavesASlowCommitAlone(t *testing.T) {
	t.Parallel()
	r := newTapped(t)
	routertest.Serve(t, r.Cluster, server.Config{})
	conn := r.Connect(t)
	pgtest.Exec(t, r.direct[2], "BEGIN; INSERT INTO b VALUES (8, 7)")
	committed := pgtest.Background(t, conn, "UPDATE a SET n = 7; INSERT INTO b VALUES (9, 7)")  // its deferred check waits for that row
	pgtest.Await(t, r.direct[1], countPrepared+" AND prepared < now() - interval '1.5 s'", "1") // several rounds of recovery
	pgtest.Want(t, r.Connect(t), sums, "0|0|0")
	pgtest.Exec(t, r.direct[2], "ROLLBACK")
	pgtest.Must(t, <-committed)
	pgtest.Want(t, conn, sums, "0|7|7")
}
