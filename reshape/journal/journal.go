// Package journal keeps home's record of the layout changes that are running, or have left something to sweep.
//
// One connection at a time, the keeper, may write it. That is not the caller's, so the record outlasts the caller's transaction.
// A change records what it may leave behind before that can come to exist. So any router can sweep after one that stops anywhere.
package journal

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	heartbeat = 250 * time.Millisecond
	// keeperSettings have home end the keeper of a router that hangs or is cut off, so that another can undo its change.
	keeperSettings = "SET idle_session_timeout = '10s'; SET lock_timeout = '10s'; SET jit = off;" +
		"SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)

// ErrLost is the cause with which a journal aborts the work when its connection has closed.
var ErrLost = sqlerr.New(pgerrcode.ConnectionFailure, "the change lost its connection to home, and has been rolled back",
	"Check that home's server is running, and repeat the call.")

// A Journal is the keeper's connection. It is safe for concurrent use, but for Hold and Held.
type Journal struct {
	// ID is that of the keeper's own change, or zero.
	ID int64

	progress *progress.Meter // nil without a change
	held     mapping.Hold

	mu     sync.Mutex
	keeper *link.Link

	stop    context.CancelFunc
	beating sync.WaitGroup
}

func dial(ctx context.Context, home *pgconn.Config) (*Journal, error) {
	keeper, err := link.Dial(ctx, link.Home, home, map[string]string{"application_name": "pgshunt keeper"})
	if err != nil {
		return nil, err
	}
	keeper.Borrowed = true // it must outlive a cancel, to sweep
	return &Journal{keeper: keeper, stop: func() {}}, nil
}

// Begin waits until the last keeper has gone, and records a new change, whose transaction runs in home's process caller.
// The journal publishes the meter's progress until Close, and calls abort if it loses its connection.
func Begin(ctx context.Context, home *pgconn.Config, caller uint32, meter *progress.Meter, abort func(error)) (*Journal, error) {
	j, err := dial(ctx, home)
	if err != nil {
		return nil, err
	}
	err = j.keeper.Script(ctx, "SELECT pg_advisory_lock(shunt.keeper_lock());"+keeperSettings)
	if err == nil {
		j.ID, err = value[int64](ctx, j,
			"INSERT INTO shunt.move (id, caller, untidy) VALUES (nextval('shunt.change_number'), $1, '{home}') RETURNING id",
			query.JSON(caller))
	}
	if err != nil {
		j.Close()
		return nil, err
	}
	j.progress = meter
	j.beat(ctx, abort)
	return j, nil
}

// TryOpen is Begin for a keeper that has no change of its own, and only sweeps. It returns nil if there is a keeper already.
func TryOpen(ctx context.Context, home *pgconn.Config, abort func(error)) (*Journal, error) {
	j, err := dial(ctx, home)
	if err != nil {
		return nil, err
	}
	free, err := value[bool](ctx, j, "SELECT to_jsonb(pg_try_advisory_lock(shunt.keeper_lock()))")
	if free {
		err = j.keeper.Script(ctx, keeperSettings)
	}
	if err != nil || !free {
		j.Close()
		return nil, err
	}
	j.beat(ctx, abort)
	return j, nil
}

// beat shows home that the keeper is alive, and publishes the progress, until Close.
func (j *Journal) beat(ctx context.Context, abort func(error)) {
	ctx, j.stop = context.WithCancel(context.WithoutCancel(ctx))
	j.beating.Go(func() {
		for link.Sleep(ctx, heartbeat) == nil {
			if j.publish(ctx) != nil && j.lost() {
				abort(ErrLost)
				return
			}
		}
	})
}

func (j *Journal) publish(ctx context.Context) error {
	var row *progress.Row
	if j.progress != nil {
		j.progress.Tick()
		row = j.progress.Row()
	}
	return j.exec(ctx,
		"UPDATE shunt.move SET progress = nullif($2::jsonb, 'null') FROM set_config('synchronous_commit', 'off', true) WHERE id = $1",
		query.JSON(j.ID), query.JSON(row))
}

func (j *Journal) lost() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.keeper.Conn.IsClosed()
}

// Close leaves whatever has not been swept to the next keeper.
func (j *Journal) Close() {
	j.stop()
	j.beating.Wait()
	j.keeper.Close()
}

// With lends f the keeper's connection, which has the router's own login at home.
func (j *Journal) With(f func(home *link.Link) error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return f(j.keeper)
}

func (j *Journal) exec(ctx context.Context, sql string, args ...string) error {
	return j.With(func(home *link.Link) error { return home.Exec(ctx, sql, args...) })
}

func value[T any](ctx context.Context, j *Journal, sql string, args ...string) (T, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return link.Value[T](ctx, j.keeper, sql, args...)
}
