package server

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// hangUpInterval is how often clients that are waiting for an answer are looked at.
const hangUpInterval = 200 * time.Millisecond

// cancelAbandoned cancels the statements of clients that have hung up, until ctx ends. A client's own goroutine cannot
// notice a hang-up while it waits for a database. Short statements end before they are checked, and so pay nothing.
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
				c.socket.Close() // statements that it has pipelined must not run either
				canceling.Go(func() {
					c.session.Cancel()
					c.abandoned.Store(false) // a cancel can miss, so the next look repeats it
				})
			}
		}
	}
}

// waiting returns the clients that have been waiting for one answer since the last call.
func (r *registry) waiting() (entries []*registryEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.entries {
		phase := entry.client.phase.Load()
		if phase%2 == 1 && phase == entry.lastPhase {
			entries = append(entries, entry)
		}
		entry.lastPhase = phase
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
