package e2e

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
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

// tap puts a wiretap before a database.
func tap(t *testing.T, databaseURL string) *wiretap {
	w := &wiretap{}
	w.url = pgtest.Proxy(t, databaseURL, w.relay)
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

func (w *wiretap) relay(client, database net.Conn) {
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

// pause stops a wiretap at the first request that holds some text, until resume. The router must then repeat the request.
func pause(t *testing.T, w *wiretap, text string) (reached <-chan struct{}, resume func()) {
	stopped, resumed := make(chan struct{}), make(chan struct{})
	w.trap.Store(&trap{text: text, spring: func() { close(stopped); <-resumed }})
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return stopped, resume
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
