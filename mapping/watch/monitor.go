package watch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
)

const (
	pollInterval  = 500 * time.Millisecond // behind NOTIFY, and for what sends none
	retryInterval = 200 * time.Millisecond // between attempts to reach a database that is down
	answerTimeout = 3 * time.Second        // for a trivial statement, after which a database counts as down
	readTimeout   = time.Minute            // for reading catalogs
)

// A reader reads one database for a monitor. Only the monitor's goroutine calls it.
type reader interface {
	// read looks for changes. Unless thorough, it may put off the costly checks.
	read(ctx context.Context, conn *pgconn.PgConn, thorough bool) error
	// report gives the outcome of a round.
	report(err error)
	// logger returns the log for events of the database.
	logger() zerolog.Logger
}

// A round is one reading of a database.
type round struct {
	done     chan struct{}
	thorough bool
	err      error // set before done is closed
}

// A monitor keeps one connection to a database, and reads it when notified, when asked, and at intervals.
type monitor struct {
	name     string
	config   *pgconn.Config
	reader   reader
	endpoint *endpoint.Endpoint
	conn     *pgconn.PgConn // owned by run
	down     atomic.Bool    // the last round left it without a connection

	mu   sync.Mutex
	next *round             // asked for and not yet begun
	wake context.CancelFunc // ends the pause between rounds
}

// newMonitor also makes config itself follow the database's primary, for all who connect with it.
func newMonitor(name string, config *pgconn.Config, r reader) *monitor {
	m := &monitor{name: name, reader: r, endpoint: endpoint.Attach(config, r.logger()), wake: func() {}}
	m.config = config.Copy()
	m.config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { m.ask(false) }
	return m
}

// ask returns a round that has not begun yet. Concurrent callers share it.
func (m *monitor) ask(thorough bool) *round {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.next == nil {
		m.next = &round{done: make(chan struct{})}
	}
	m.next.thorough = m.next.thorough || thorough
	m.wake()
	return m.next
}

// run reads until ctx ends. Rounds asked for after that never end.
func (m *monitor) run(ctx context.Context) {
	var watching sync.WaitGroup
	watching.Go(func() { m.endpoint.Run(ctx) })
	defer watching.Wait()
	defer func() { housekeeping.Disconnect(m.conn) }()
	for ctx.Err() == nil {
		r := m.ask(false)
		m.mu.Lock()
		m.next = nil
		m.mu.Unlock()

		reused := m.conn != nil
		r.err = m.read(ctx, r.thorough)
		if reused && m.conn == nil && !pgconn.Timeout(r.err) {
			r.err = m.read(ctx, r.thorough) // perhaps only the connection was lost
		}
		if ctx.Err() != nil {
			return
		}
		if m.down.Store(m.conn == nil); m.conn != nil {
			m.endpoint.Answered()
		}
		m.reader.report(r.err)
		close(r.done)
		m.pause(ctx)
	}
}

func (m *monitor) read(ctx context.Context, thorough bool) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var err error
	if m.conn == nil {
		if m.conn, err = housekeeping.Connect(ctx, m.name, m.config); err != nil {
			return err
		}
		err = query.Script(ctx, m.conn, "SET search_path = pg_catalog, pg_temp; LISTEN shunt")
	}
	if err == nil {
		err = m.reader.read(ctx, m.conn, thorough)
	}
	if m.conn.IsClosed() {
		m.conn = nil
	}
	return err
}

// pause waits on the connection, so that a notification or the server's death ends it at once.
func (m *monitor) pause(ctx context.Context) {
	interval := pollInterval
	if m.conn == nil {
		interval = retryInterval
	}
	ctx, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	m.mu.Lock()
	m.wake = cancel
	if m.next != nil {
		cancel()
	}
	m.mu.Unlock()

	if m.conn == nil {
		<-ctx.Done()
	} else {
		_ = m.conn.WaitForNotification(ctx) // the next round finds out what happened
	}
}

// quickValue is query.Value for a trivial statement, whose slowness means that the database hangs.
func quickValue[T any](ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return query.Value[T](ctx, conn, sql, args...)
}
