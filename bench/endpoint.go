package main

import (
	"context"
	"runtime"

	"github.com/jackc/pgx/v5/pgconn"
)

const peakMemory metric = "peak RSS MB"

// An endpoint is where a workload connects.
type endpoint struct {
	urls []string // several only if each holds a part of the data
	peer *peer    // the process that listens there, unless it is PostgreSQL
	// reference serves the same data from one PostgreSQL.
	reference func(context.Context) (*endpoint, error)
	// prepareMove returns the work that underLoad times.
	prepareMove func(context.Context) (func() error, error)

	conn *pgconn.PgConn
}

// connect returns a connection that lasts from run to run, so that the warm-up fills its backend's caches.
func (e *endpoint) connect(ctx context.Context) (_ *pgconn.PgConn, err error) {
	if e.conn == nil {
		e.conn, err = pgconn.Connect(ctx, e.urls[0])
	}
	return e.conn, err
}

// disconnect returns once any statement that was given up on has been told to stop.
func (e *endpoint) disconnect(ctx context.Context) {
	if e.conn != nil {
		e.conn.Close(ctx)
		<-e.conn.CleanupDone()
		e.conn = nil
	}
}

// withPeakMemory adds the peer's memory to a sample, where that can be known.
func (e *endpoint) withPeakMemory(measured sample) (_ sample, err error) {
	if e.peer != nil && runtime.GOOS == "linux" {
		measured[peakMemory], err = e.peer.kibibytes("VmHWM")
		measured[peakMemory] *= 1024 / 1e6
	}
	return measured, err
}
