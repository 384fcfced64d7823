package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A wiretap relays connections to a database, and springs a trap on the first request that holds some text.
type wiretap struct {
	url  string
	trap atomic.Pointer[trap]
	// flow is locked while it passes nothing on.
	flow sync.RWMutex

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// A trap ends its connection, after spring has returned. If late, the database first runs the request.
type trap struct {
	text   string
	late   bool
	spring func()
}

func tap(t *testing.T, database string) *wiretap {
	u, err := url.Parse(database)
	pgtest.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	pgtest.Must(t, err)
	w, address := &wiretap{}, u.Host
	u.Host = listener.Addr().String()
	w.url = u.String()
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go w.relay(client, address)
		}
	}()
	return w
}

// setDown cuts all connections and refuses new ones, or stops refusing them.
func (w *wiretap) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down = down; down {
		for _, conn := range w.conns {
			conn.Close()
		}
	}
}

// freeze makes the database seem to hang, until thaw is called or the test ends.
func (w *wiretap) freeze(t *testing.T) (thaw func()) {
	w.flow.Lock()
	thaw = sync.OnceFunc(w.flow.Unlock)
	t.Cleanup(thaw)
	return thaw
}

func (w *wiretap) admits(client net.Conn) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conns = append(w.conns, client)
	return !w.down
}

func (w *wiretap) relay(client net.Conn, address string) {
	defer client.Close()
	database, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer database.Close()
	if !w.admits(client) {
		return
	}
	var sprung atomic.Pointer[trap]
	go func() {
		defer client.Close()
		w.pump(database, client, func(reply []byte) (forward, goOn bool) {
			trap := sprung.Load()
			if ready := bytes.Contains(reply, []byte("Z\x00\x00\x00\x05")); trap != nil && ready {
				trap.spring()
				return false, false
			}
			return trap == nil, true
		})
	}()
	w.pump(client, database, func(request []byte) (forward, goOn bool) {
		switch trap := w.trap.Load(); {
		case trap == nil || !bytes.Contains(request, []byte(trap.text)) || !w.trap.CompareAndSwap(trap, nil):
		case trap.late:
			sprung.Store(trap)
		default:
			trap.spring()
			return false, false
		}
		return true, true
	})
}

func (w *wiretap) pump(from, to net.Conn, inspect func([]byte) (forward, goOn bool)) {
	buffer := make([]byte, 1<<16)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		w.flow.RLock()
		w.flow.RUnlock() //nolint:staticcheck // it only waits
		forward, goOn := inspect(buffer[:n])
		if forward {
			_, _ = to.Write(buffer[:n]) // the other pump notices a closed connection
		}
		if !goOn {
			return
		}
	}
}

// A tapped is a router with threeTables, whose targets are behind wiretaps.
type tapped struct {
	*routertest.Router
	t1, t2 *wiretap
	direct []*pgconn.PgConn // home, t1 and t2
}

func newTapped(t *testing.T) *tapped {
	c, r := routertest.Cluster(t, 2), &tapped{}
	for _, db := range c.Databases() {
		r.direct = append(r.direct, pgtest.Connect(t, db.URL))
	}
	r.t1, r.t2 = tap(t, c.Targets[0].URL), tap(t, c.Targets[1].URL)
	c.Targets[0].URL, c.Targets[1].URL = r.t1.url, r.t2.url
	r.Router = routertest.Ready(t, c, server.Config{})
	pgtest.Exec(t, r.Connect(t), threeTables)
	return r
}

func nothingPrepared(t *testing.T, databases []*pgconn.PgConn) func() bool {
	return func() bool {
		for _, conn := range databases {
			if pgtest.Rows(t, conn, countPrepared)[0] != "0" {
				return false
			}
		}
		return true
	}
}

func TestACommitCutAtEachStep(t *testing.T) {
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
				if on.trap.Load() != nil || (err == nil) != (step.answer == acknowledged) || err != nil && sqlerr.From(err).Code != step.answer {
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
	r := newTapped(t)
	routertest.Serve(t, r.Cluster, server.Config{})
	conn := r.Connect(t)
	pgtest.Exec(t, r.direct[2], "BEGIN; INSERT INTO b VALUES (8, 7)")
	committed := pgtest.Background(t, conn, "UPDATE a SET n = 7; INSERT INTO b VALUES (9, 7)") // its deferred check waits for that row
	pgtest.Eventually(t, "t1 has been prepared for several rounds of recovery", func() bool {
		return pgtest.Rows(t, r.direct[1], countPrepared+" AND prepared < now() - interval '1.5 s'")[0] == "1"
	})
	pgtest.Want(t, r.Connect(t), sums, "0|0|0")
	pgtest.Exec(t, r.direct[2], "ROLLBACK")
	pgtest.Must(t, <-committed)
	pgtest.Want(t, conn, sums, "0|7|7")
}
