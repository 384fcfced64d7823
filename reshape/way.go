package reshape

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A way is how a change keeps its copies true to tables that are being written.
type way uint8

const (
	shortHold way = iota // the tables are small, and all their users wait for the whole change
	longHold             // writers wait for the whole change, and readers for the switch
	online               // the copies follow the tables' changes, and their users wait for the switch
)

// slotPatience is how long a slot's creation waits for open transactions, one of which may be waiting for this change.
const slotPatience = time.Minute

// A feed follows some of a source's tables.
type feed struct {
	*carry.Feed
	keys map[mapping.Name][]carry.KeyColumn
}

// A load is one table in one database, as far as the choice of a way depends on it.
type load struct {
	mapping.Name
	Bytes  int64
	Logged bool
	Key    []carry.KeyColumn // nil if its changes do not say which row they concern
}

// A table that this transaction has made or altered weighs nothing, since nobody else can use it anyway.
const loadsSQL = `
	SELECT jsonb_agg(name || jsonb_build_object('logged', c.relpersistence = 'p', 'key', shunt.row_key(c.oid), 'bytes', CASE
		WHEN c.oid NOT IN (SELECT relation FROM pg_locks WHERE (pid, locktype, mode) = (pg_backend_pid(), 'relation', 'AccessExclusiveLock'))
		THEN pg_relation_size(c.oid) + coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) END))
	FROM jsonb_array_elements($1) name JOIN pg_class c ON c.oid = shunt.find_relation(name ->> 'schema', name ->> 'object') AND c.relkind = 'r'`

// An obstacle keeps a table from being followed.
type obstacle struct{ Cause, Remedy string }

// chooseWay goes online unless the tables are small or a call says otherwise. Small ones that cannot be followed are copied at the switch.
func (c *change) chooseWay(ctx context.Context) error {
	given, total, err := c.weigh(ctx)
	if err != nil || total <= c.ShortHoldLimit {
		return err
	}
	if c.way = longHold; slices.ContainsFunc(c.calls, func(call call) bool { return call.HoldsWriters }) {
		return nil
	}
	var unfollowed, largest int64
	var refusal error
	for _, source := range slices.Sorted(maps.Keys(given)) {
		general, err := c.obstacleOn(ctx, source)
		if err != nil {
			return err
		}
		for _, table := range given[source] {
			o := cmp.Or(general, table.obstacle())
			if o == nil {
				c.way, c.feeds[source] = online, cmp.Or(c.feeds[source], &feed{keys: map[mapping.Name][]carry.KeyColumn{}})
				c.feeds[source].keys[table.Name] = table.Key
			} else if unfollowed += table.Bytes; table.Bytes > largest {
				largest, refusal = table.Bytes, o.refuse(table, c.link(source))
			}
		}
	}
	if unfollowed > c.ShortHoldLimit {
		return refusal
	}
	return nil
}

// weigh returns the tables that give rows, by database, and the size of all that a hold for the whole change would have to read.
func (c *change) weigh(ctx context.Context) (given map[string][]load, total int64, err error) {
	sources, gainers := map[string][]mapping.Name{}, map[string][]mapping.Name{}
	for _, m := range c.plan.tables() {
		for source := range m.routes {
			sources[source] = append(sources[source], m.Name)
		}
		for _, r := range m.replicas {
			if r.gains {
				gainers[r.site.Name] = append(gainers[r.site.Name], m.Name)
			}
		}
	}
	for _, tables := range []map[string][]mapping.Name{gainers, sources} {
		given = map[string][]load{}
		for database, names := range tables {
			if given[database], err = link.Value[[]load](ctx, c.link(database), loadsSQL, query.JSON(names)); err != nil {
				return nil, 0, err
			}
			for _, table := range given[database] {
				total += table.Bytes
			}
		}
	}
	return given, total, nil
}

func (t load) obstacle() *obstacle {
	table := definition.RelationID(t.Name).SQL()
	switch {
	case !t.Logged:
		return &obstacle{"it is unlogged", "Run ALTER TABLE " + table + " SET LOGGED"}
	case t.Key == nil:
		return &obstacle{"it has no replica identity", "Give it a primary key that is not DEFERRABLE, or run ALTER TABLE " + table + " REPLICA IDENTITY FULL"}
	}
	return nil
}

func (o *obstacle) refuse(table load, source *link.Link) error {
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("table %s (%s) cannot move online from %s: %s", table.Name, humanize.IBytes(uint64(table.Bytes)), source, o.Cause),
		o.Remedy+", or add hold_writers => true to the call, which holds the table's writers for the whole copy.")
}

// obstacleOn returns what keeps all of a database's tables from being followed.
func (c *change) obstacleOn(ctx context.Context, source string) (*obstacle, error) {
	const faultSQL = "SELECT shunt.decoding_fault()"
	var o *obstacle
	var err error
	if source == link.Home {
		o, err = ask[*obstacle](ctx, c.ledger, faultSQL)
	} else {
		o, err = link.Value[*obstacle](ctx, c.link(source), faultSQL)
	}
	if o != nil || err != nil || c.repeatable() {
		return o, err
	}
	var servers [2]float64
	for i, l := range []*link.Link{c.home.Link, c.link(source)} {
		if servers[i], err = link.Value[float64](ctx, l, "SELECT extract(epoch FROM pg_postmaster_start_time())"); err != nil {
			return nil, err
		}
	}
	if servers[0] == servers[1] {
		o = &obstacle{"its server cannot begin logical decoding while this transaction, which has done other work, is open", "Commit the other work first"}
	}
	return o, nil
}

func (c *change) repeatable() bool { return c.tx.Repeatable && !c.home.Written }

// openFeeds begins to record the sources' changes. No transaction of the change's may have written by now.
func (c *change) openFeeds(ctx context.Context) error {
	if c.way != online {
		return nil
	}
	c.ledger.enter(waiting)
	if err := c.ledger.hold(ctx, mapping.Hold{Tables: c.heldTables(c.locks(true)), Stops: mapping.Locking}); err != nil {
		return err
	}
	if err := c.setCallsAside(ctx); err != nil {
		return err
	}
	for source, f := range c.feeds {
		name := fmt.Sprintf("%s%d_%d", c.publicationPrefix(), c.ledger.id, c.numberOf(source))
		var err error
		f.Feed, err = carry.Open(ctx, name, slices.Collect(maps.Keys(f.keys)), func(ctx context.Context, replication bool) (*link.Link, error) {
			return c.dialSource(ctx, source, replication)
		})
		if err != nil {
			return explainFeed(err, c.link(source))
		}
	}
	return nil
}

func (c *change) publicationPrefix() string { return "pgshunt_" + tag(c.snapshot.RouterID) + "_" }

func (c *change) dialSource(ctx context.Context, source string, replication bool) (*link.Link, error) {
	config, err := c.config(source)
	if err != nil {
		return nil, err
	}
	params, patience := map[string]string{"application_name": c.connectionName(c.ledger.id)}, c.lockTimeout()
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
		report.Hint = fmt.Sprintf("To move tables online, the router's login %s needs CREATE on the database and membership in the tables' owner. "+
			"Or add hold_writers => true to the call.", source.Where())
	case pgerrcode.LockNotAvailable:
		report.Message = fmt.Sprintf("timed out waiting for the open transactions on the server of %s to end", source)
		report.Hint = "Logical decoding can begin only after them. End them, or raise lock_timeout, and retry."
	default:
		return err
	}
	return &report
}

// setCallsAside trades the caller's transaction for one that has written nothing. See shunt.save_calls.
func (c *change) setCallsAside(ctx context.Context) error {
	if !c.repeatable() {
		return nil
	}
	saved, err := link.Value[json.RawMessage](ctx, c.home.Link, "SELECT shunt.save_calls()")
	if err != nil || saved == nil {
		return err
	}
	if err := c.ledger.exec(ctx, "UPDATE shunt.move SET calls = $2 WHERE id = $1", query.JSON(c.ledger.id), string(saved)); err != nil {
		return err
	}
	c.setAside = true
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
	for _, m := range c.plan.tables() {
		ids = append(ids, m.id())
	}
	return c.lockAtHome(ctx, ids)
}

func (c *change) restoreCalls(ctx context.Context) error {
	if !c.setAside {
		return nil
	}
	return c.home.Script(ctx, "SELECT shunt.restore_calls()")
}
