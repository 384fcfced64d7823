package endpoint

import (
	"context"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// keepAlive ends a connection that the network has dropped by itself, while the server answers others.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 3 * time.Second, Count: 4}

// Sockets opens connections that can be closed all at once, whoever is waiting on them. It is safe for concurrent use.
//
// The connections are not wrapped, so it is not told when their owners close them. It looks for closed ones as its list fills.
type Sockets struct {
	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	mu   sync.Mutex
	open []net.Conn
}

// NewSockets returns an empty set.
func NewSockets() *Sockets {
	s := &Sockets{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Dial opens a connection, unless Close is called first.
func (s *Sockets) Dial(ctx context.Context, dial pgconn.DialFunc, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // the system's own times then apply
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		conn.Close()
		return nil, net.ErrClosed
	}
	if len(s.open) == cap(s.open) {
		s.open = slices.DeleteFunc(s.open, isClosed)
	}
	s.open = append(s.open, conn)
	return conn, nil
}

func isClosed(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// Close closes the connections, and returns how many were open.
func (s *Sockets) Close() (closed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	for _, conn := range s.open {
		if conn.Close() == nil {
			closed++
		}
	}
	s.open = nil
	return closed
}
