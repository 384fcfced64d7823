package reshape

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	heartbeat = 250 * time.Millisecond
	// keeperSettings have home end the keeper of a router that hangs or is cut off, so that another can undo its change.
	keeperSettings = "SET idle_session_timeout = '10s'; SET lock_timeout = '10s'; SET jit = off;" +
		"SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)

var errKeeperLost = sqlerr.New(pgerrcode.ConnectionFailure, "the change lost its connection to home, and has been rolled back",
	"Check that home's server is running, and repeat the call.")

// A ledger is home's record of the changes that are running or untidy, which one keeper at a time may write.
// It has a connection of its own, so that what it writes outlasts the caller's transaction. It is safe for concurrent use.
type ledger struct {
	meter
	id   int64        // of the keeper's own change, or zero
	held mapping.Hold // belongs to the change's goroutine

	turn   sync.Mutex
	keeper *link.Link

	stop    context.CancelFunc
	beating sync.WaitGroup
}

// dialKeeper returns a ledger that has yet to get the keeper's lock.
func dialKeeper(ctx context.Context, w *watch.Watcher) (*ledger, error) {
	keeper, err := link.Dial(ctx, link.Home, w.HomeConfig(), map[string]string{"application_name": "pgshunt keeper"})
	if err != nil {
		return nil, err
	}
	keeper.Borrowed = true // it must outlive a cancel, to tidy
	return &ledger{keeper: keeper, stop: func() {}}, nil
}

// openLedger waits until the last change has been tidied, and records this one.
func (c *change) openLedger(ctx context.Context) error {
	l, err := dialKeeper(ctx, c.watcher)
	if err != nil {
		return err
	}
	l.notify, l.verbose = c.tx.Notify, c.Notices
	c.ledger, c.warn = l, l.say
	if err := l.keeper.Script(ctx, "SELECT pg_advisory_lock(shunt.keeper_lock());"+keeperSettings); err != nil {
		return err
	}
	l.id, err = ask[int64](ctx, l, "INSERT INTO shunt.move (id, caller, untidy) VALUES (nextval('shunt.change_number'), $1, '{home}') RETURNING id",
		query.JSON(c.home.Conn.PID()))
	c.number = l.id
	l.beat(ctx, c.abort)
	return err
}

// beat shows home that the keeper is alive, and publishes the progress, until close.
func (l *ledger) beat(ctx context.Context, abort context.CancelCauseFunc) {
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.beating.Go(func() {
		for sleep(ctx, heartbeat) == nil {
			if l.report(); l.publish(ctx) != nil && l.lost() {
				abort(errKeeperLost)
				return
			}
		}
	})
}

func (l *ledger) publish(ctx context.Context) error {
	return l.exec(ctx, "UPDATE shunt.move SET progress = nullif($2::jsonb, 'null') FROM set_config('synchronous_commit', 'off', true) WHERE id = $1",
		query.JSON(l.id), query.JSON(l.read()))
}

func (l *ledger) lost() bool {
	l.turn.Lock()
	defer l.turn.Unlock()
	return l.keeper.Conn.IsClosed()
}

// close leaves whatever is untidy to the next keeper. The ledger may be nil.
func (l *ledger) close() {
	if l != nil {
		l.stop()
		l.beating.Wait()
		housekeeping.Disconnect(l.keeper.Conn)
	}
}

func (l *ledger) exec(ctx context.Context, sql string, args ...string) error {
	l.turn.Lock()
	defer l.turn.Unlock()
	return l.keeper.Exec(ctx, sql, args...)
}

func ask[T any](ctx context.Context, l *ledger, sql string, args ...string) (T, error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	return link.Value[T](ctx, l.keeper, sql, args...)
}

// takeNumber writes a row too, so that the number is on disk before any target is fenced with it.
func (l *ledger) takeNumber(ctx context.Context) (int64, error) {
	return ask[int64](ctx, l, "UPDATE shunt.move SET ended = ended WHERE id = $1 RETURNING nextval('shunt.change_number')", query.JSON(l.id))
}

// enterSites records the targets that the change is about to write to, and shows it in shunt.moves if it carries rows.
func (c *change) enterSites(ctx context.Context) error {
	databases := c.reached()
	for _, name := range databases {
		if err := c.unswept[name]; err != nil {
			report := *sqlerr.From(err)
			report.Message = fmt.Sprintf("an earlier change has yet to be tidied on %s: %s", name, report.Message)
			return &report
		}
	}
	c.ledger.describe(c.plan.tables(), c.way)
	if err := c.ledger.publish(ctx); err != nil {
		return err
	}
	return c.ledger.exec(ctx, "UPDATE shunt.move SET untidy = ARRAY(SELECT jsonb_array_elements_text($2)) WHERE id = $1",
		query.JSON(c.ledger.id), query.JSON(databases))
}

func (c *change) reached() []string {
	databases := []string{link.Home}
	for _, s := range c.activeSites() {
		databases = append(databases, s.Name)
	}
	return databases
}

// hold puts a hold in force on all routers, in place of the last. One without tables stops nothing.
func (l *ledger) hold(ctx context.Context, h mapping.Hold) error {
	h.Serial = max(l.held.Serial, l.id<<24) + 1 // above those of earlier changes
	l.held = h
	err := l.exec(ctx, "UPDATE shunt.move SET hold = $2 FROM set_config('synchronous_commit', 'off', true), pg_notify('shunt', '') WHERE id = $1",
		query.JSON(l.id), query.JSON(h))
	if err != nil || h.Drain == 0 {
		return err
	}
	l.turn.Lock()
	defer l.turn.Unlock()
	return l.keeper.Do(ctx, func(ctx context.Context) error { return watch.AwaitHold(ctx, l.keeper.Conn, &h) })
}

func (l *ledger) recordRisks(ctx context.Context, strays []mapping.Stray, sequences []sequenceCopy) error {
	if len(strays)+len(sequences) == 0 {
		return nil
	}
	return l.exec(ctx, `
		WITH handed AS (
			INSERT INTO shunt.handover SELECT $1, * FROM jsonb_to_recordset(nullif($3::jsonb, 'null')) s (target text, sequence jsonb, counter jsonb))
		SELECT shunt.put_strays($2)`, query.JSON(l.id), query.JSON(strays), query.JSON(sequences))
}
