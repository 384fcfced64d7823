package reshape

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A mode is how a change keeps its copies true to tables that are being written.
type mode uint8

const (
	shortHold mode = iota // the tables are small, and all their users wait for the whole change
	longHold              // writers wait for the whole change, and readers for the switch
	online                // the copies follow the tables' changes, and their users wait for the switch
)

// A tableInfo is one table in one database, as far as the choice of a mode depends on it.
type tableInfo struct {
	mapping.Name
	Bytes  int64
	Logged bool
	Key    []carry.KeyColumn // nil if its changes do not say which row they concern
}

// A table that this transaction has made or altered counts as empty, since nobody else can use it anyway.
const tableInfoSQL = `
	SELECT jsonb_agg(name || jsonb_build_object('logged', c.relpersistence = 'p', 'key', shunt.row_key(c.oid), 'bytes', CASE
		WHEN c.oid NOT IN (SELECT relation FROM pg_locks WHERE (pid, locktype, mode) = (pg_backend_pid(), 'relation', 'AccessExclusiveLock'))
		THEN pg_relation_size(c.oid) + coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) END))
	FROM jsonb_array_elements($1) name JOIN pg_class c ON c.oid = shunt.find_relation(name ->> 'schema', name ->> 'object') AND c.relkind = 'r'`

// An obstacle keeps a table from being followed.
type obstacle struct{ Cause, Remedy string }

// chooseMode goes online unless the tables are small or a call says otherwise. Small ones that cannot be followed are copied at the switch.
func (c *change) chooseMode(ctx context.Context) error {
	given, total, err := c.measureFlows(ctx)
	if err != nil || total <= c.ShortHoldLimit {
		return err
	}
	c.mode = longHold
	if slices.ContainsFunc(c.calls, func(call call) bool { return call.HoldsWriters }) {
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
				c.follow(source, table)
				continue
			}
			unfollowed += table.Bytes
			if table.Bytes > largest {
				largest, refusal = table.Bytes, o.refuse(table, c.link(source))
			}
		}
	}
	if unfollowed > c.ShortHoldLimit {
		return refusal
	}
	return nil
}

// follow has a table's changes on a source followed, which makes the change an online one.
func (c *change) follow(source string, table tableInfo) {
	c.mode = online
	if c.feeds[source] == nil {
		c.feeds[source] = &feed{keys: map[mapping.Name][]carry.KeyColumn{}}
	}
	c.feeds[source].keys[table.Name] = table.Key
}

// measureFlows returns the tables that give rows, by database, and the size of all that a hold for the whole change would have to read.
func (c *change) measureFlows(ctx context.Context) (sources map[string][]tableInfo, bytes int64, err error) {
	giving, gaining := map[string][]mapping.Name{}, map[string][]mapping.Name{}
	for _, m := range c.tables {
		for source := range m.routes {
			giving[source] = append(giving[source], m.Name)
		}
		for _, inst := range m.instances {
			if inst.gains {
				gaining[inst.site.Name] = append(gaining[inst.site.Name], m.Name)
			}
		}
	}
	_, gained, err := c.measure(ctx, gaining)
	if err != nil {
		return nil, 0, err
	}
	sources, given, err := c.measure(ctx, giving)
	return sources, gained + given, err
}

// measure describes some tables, which are given by database, and adds up their sizes.
func (c *change) measure(ctx context.Context, names map[string][]mapping.Name) (tables map[string][]tableInfo, bytes int64, err error) {
	tables = map[string][]tableInfo{}
	for database, some := range names {
		if tables[database], err = link.Value[[]tableInfo](ctx, c.link(database), tableInfoSQL, query.JSON(some)); err != nil {
			return nil, 0, err
		}
		for _, table := range tables[database] {
			bytes += table.Bytes
		}
	}
	return tables, bytes, nil
}

func (t tableInfo) obstacle() *obstacle {
	table := definition.RelationID(t.Name).SQL()
	switch {
	case !t.Logged:
		return &obstacle{"it is unlogged", "Run ALTER TABLE " + table + " SET LOGGED"}
	case t.Key == nil:
		return &obstacle{"it has no replica identity",
			"Give it a primary key that is not DEFERRABLE, or run ALTER TABLE " + table + " REPLICA IDENTITY FULL"}
	}
	return nil
}

func (o *obstacle) refuse(table tableInfo, source *link.Link) error {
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
		err = c.journal.With(func(home *link.Link) (err error) { // the feed will have the router's login, not the caller's
			o, err = link.Value[*obstacle](ctx, home, faultSQL)
			return err
		})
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
		o = &obstacle{"its server cannot begin logical decoding while this transaction, which has done other work, is open",
			"Commit the other work first"}
	}
	return o, nil
}

func (c *change) repeatable() bool { return c.tx.Repeatable && !c.home.Written }
