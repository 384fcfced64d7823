package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestMetricsOfCommitsAndDeadlocks(t *testing.T) {
	t.Parallel()
	r := newTapped(t)
	one, two := r.Connect(t), r.Connect(t)
	await := func(line string) { pgtest.Eventually(t, line, func() bool { return hasMetric(r.Router, line) }) }

	pgtest.Exec(t, one, "BEGIN; UPDATE a SET n = n")
	pgtest.Exec(t, two, "BEGIN; UPDATE b SET n = n")
	waited := pgtest.Background(t, one, "UPDATE b SET n = n; COMMIT")
	awaitWaiter(t, "Lock", r.direct[2])
	pgtest.Fails(t, two, "UPDATE a SET n = n", pgerrcode.DeadlockDetected)
	pgtest.Must(t, <-waited)
	wantMetrics(t, r.Router, "deadlocks_total 1", `two_phase_commits_total{result="committed"} 1`)

	// t1 stays prepared while t2's deferred check waits, and then fails.
	pgtest.Exec(t, r.direct[2], "BEGIN; INSERT INTO b VALUES (8, 7)")
	failed := pgtest.Background(t, one, "UPDATE a SET n = 7; INSERT INTO b VALUES (9, 7)")
	await(`in_doubt_transactions{database="t1"} 1`)
	pgtest.Exec(t, r.direct[2], "COMMIT")
	pgtest.WantCode(t, <-failed, pgerrcode.UniqueViolation)
	wantMetrics(t, r.Router, `two_phase_commits_total{result="rolled back"} 1`)
	await(`in_doubt_transactions{database="t1"} 0`)
}
