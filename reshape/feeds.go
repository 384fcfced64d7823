package reshape

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/reshape/journal"
	"github.com/pgshunt/pgshunt/reshape/progress"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// slotPatience is how long a slot's creation waits for open transactions, one of which may be waiting for this change.
const slotPatience = time.Minute

// A feed follows some of a source's tables.
type feed struct {
	*carry.Feed
	keys map[mapping.Name][]carry.KeyColumn
}

// openFeeds begins to record the sources' changes. No transaction of the change's may have written by now.
func (c *change) openFeeds(ctx context.Context) error {
	if c.mode != online {
		return nil
	}
	c.progress.Enter(progress.Waiting)
	if err := c.journal.Hold(ctx, mapping.Hold{Tables: c.switchLocks().routersHold().Tables, Stops: mapping.Locking}); err != nil {
		return err
	}
	if err := c.saveCalls(ctx); err != nil {
		return err
	}
	for source, f := range c.feeds {
		name := fmt.Sprintf("%s%d_%d", journal.PublicationPrefix(c.snapshot.RouterID), c.journal.ID, c.numberOf(source))
		dial := func(ctx context.Context, replication bool) (*link.Link, error) {
			return c.dialSource(ctx, source, replication)
		}
		var err error
		if f.Feed, err = carry.Open(ctx, name, slices.Collect(maps.Keys(f.keys)), dial); err != nil {
			return explainFeed(err, c.link(source))
		}
	}
	return nil
}

func (c *change) dialSource(ctx context.Context, source string, replication bool) (*link.Link, error) {
	config, err := c.config(source)
	if err != nil {
		return nil, err
	}
	params, patience := map[string]string{"application_name": c.waiter.ConnectionName}, c.waiter.Timeout()
	if replication {
		params["replication"], patience = "database", cmp.Or(c.LockTimeout, slotPatience)
	}
	l, err := link.Dial(ctx, source, config, params)
	if err != nil {
		return nil, err
	}
	if err := link.Configure(ctx, l, patience); err != nil {
		return l, err
	}
	return l, l.Script(ctx, "SET TimeZone = 'UTC'")
}

func explainFeed(err error, source *link.Link) error {
	report := *sqlerr.From(err)
	switch report.Code {
	case pgerrcode.InsufficientPrivilege:
		report.Hint = fmt.Sprintf("To move tables online, the router's login %s needs CREATE on the database "+
			"and membership in the tables' owner. Or add hold_writers => true to the call.", source.Where())
	case pgerrcode.LockNotAvailable:
		report.Message = fmt.Sprintf("timed out waiting for the open transactions on the server of %s to end", source)
		report.Hint = "Logical decoding can begin only after them. End them, or raise lock_timeout, and retry."
	default:
		return err
	}
	return &report
}

// saveCalls trades the caller's transaction for one that has written nothing. See shunt.save_calls.
func (c *change) saveCalls(ctx context.Context) error {
	if !c.repeatable() {
		return nil
	}
	saved, err := link.Value[json.RawMessage](ctx, c.home.Link, "SELECT shunt.save_calls()")
	if err != nil || saved == nil {
		return err
	}
	if err := c.journal.RecordCalls(ctx, saved); err != nil {
		return err
	}
	c.callsSaved = true
	// A cancel in the middle would leave the session with the turn.
	err = c.home.Script(context.WithoutCancel(ctx), `
		SELECT pg_advisory_lock(shunt.turn_lock()); ROLLBACK; BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;
		SELECT pg_catalog.pg_advisory_xact_lock(shunt.turn_lock()), pg_catalog.pg_advisory_unlock(shunt.turn_lock())`)
	if err != nil {
		return err
	}
	if err := c.home.Script(ctx, c.tx.Settings); err != nil {
		return err
	}
	if err := c.configureHome(ctx); err != nil {
		return err
	}
	var ids []definition.ID
	for _, m := range c.tables {
		ids = append(ids, m.ID())
	}
	return c.lockAtHome(ctx, ids)
}

func (c *change) restoreCalls(ctx context.Context) error {
	if !c.callsSaved {
		return nil
	}
	return c.home.Script(ctx, "SELECT shunt.restore_calls()")
}
