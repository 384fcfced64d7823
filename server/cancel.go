package server

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sys/unix"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// hangUpInterval is how often clients that are waiting for an answer are looked at.
const hangUpInterval = 200 * time.Millisecond

// A registry holds the clients that have logged in, so that their statements can be stopped.
type registry struct {
	limit int

	mu      sync.Mutex
	lastID  uint32
	entries map[uint32]*registered
}

type registered struct {
	id     uint32
	secret []byte
	client *client
	// seen is the client's phase at the last look.
	seen uint64
}

func errTooManyClients(limit int) error {
	return sqlerr.New(pgerrcode.TooManyConnections, "sorry, too many clients already",
		fmt.Sprintf("The router serves %d. Close some connections, or raise --max-clients.", limit))
}

// add gives a client its key, which is longer from protocol 3.2 on.
func (r *registry) add(c *client, protocol uint32) (*pgproto3.BackendKeyData, error) {
	secret := make([]byte, 4)
	if protocol >= pgproto3.ProtocolVersion32 {
		secret = make([]byte, 32)
	}
	rand.Read(secret)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) >= r.limit {
		return nil, errTooManyClients(r.limit)
	}
	if r.entries == nil {
		r.entries = map[uint32]*registered{}
	}
	for taken := true; taken; _, taken = r.entries[r.lastID] {
		r.lastID = r.lastID%math.MaxInt32 + 1
	}
	r.entries[r.lastID] = &registered{id: r.lastID, secret: secret, client: c}
	return &pgproto3.BackendKeyData{ProcessID: r.lastID, SecretKey: secret}, nil
}

func (r *registry) remove(key *pgproto3.BackendKeyData) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key.ProcessID)
}

func (r *registry) all() []*registered {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.entries))
}

// A predecessor is a listener that was taken over from another router, whose clients go on sending it their cancel requests.
type predecessor interface {
	PassOn(*pgproto3.CancelRequest)
}

// Cancel serves a cancel request.
func (s *Server) Cancel(request *pgproto3.CancelRequest) {
	if !s.clients.cancel(request) && s.predecessor != nil {
		s.predecessor.PassOn(request)
	}
}

// cancel reports whether the request was for one of the clients.
func (r *registry) cancel(request *pgproto3.CancelRequest) bool {
	r.mu.Lock()
	entry := r.entries[request.ProcessID]
	r.mu.Unlock()
	if entry == nil || subtle.ConstantTimeCompare(entry.secret, request.SecretKey) != 1 {
		return false
	}
	entry.client.session.Cancel()
	return true
}

// cancelAbandoned stops the statements of clients that have hung up, until ctx ends. A client's own goroutine
// is waiting for a database then, and short statements never come to be looked at.
func (r *registry) cancelAbandoned(ctx context.Context) {
	ticker := time.NewTicker(hangUpInterval)
	defer ticker.Stop()
	var canceling sync.WaitGroup
	defer canceling.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, entry := range r.waiting() {
			if c := entry.client; hungUp(c.socket) && c.abandoned.CompareAndSwap(false, true) {
				c.socket.Close() // what it has sent ahead is not to run either
				canceling.Go(func() {
					c.session.Cancel()
					c.abandoned.Store(false) // a cancel can miss, so the next look repeats it
				})
			}
		}
	}
}

// waiting returns the clients that have been waiting for one answer since the last call.
func (r *registry) waiting() (entries []*registered) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.entries {
		phase := entry.client.phase.Load()
		if phase%2 == 1 && phase == entry.seen {
			entries = append(entries, entry)
		}
		entry.seen = phase
	}
	return entries
}

// hungUp reports whether either side has closed a connection, even if some of its bytes are still unread.
func hungUp(socket net.Conn) (closed bool) {
	conn, ok := socket.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			state := []unix.PollFd{{Fd: int32(fd), Events: pollHangUp}}
			_, err := unix.Poll(state, 0)
			closed = err == nil && state[0].Revents&(pollHangUp|unix.POLLHUP|unix.POLLERR) != 0
		})
	}
	return closed || err != nil
}
