package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A participant is a target that takes part in a change, and what the change does there.
type participant struct {
	*site.Site
	active bool // it has something to stage

	objects   []*definition.Object   // what it must have, as home defines it
	portable  [][]*definition.Object // the closures of functions that it is given if it can take them
	instances []*instance
	build     *definition.Build
	deferred  []string // the statements that add the parts which would act on the rows that are still to come
}

// config returns the login that this transaction gave a target, or else the one in force.
func (c *change) config(target string) (*pgconn.Config, error) {
	if target == link.Home {
		return c.watcher.HomeConfig(), nil
	}
	for _, call := range c.calls {
		if call.Target != target || call.Conninfo == "" {
			continue
		}
		return housekeeping.ParseConninfo(fmt.Sprintf("target %q", target), call.Conninfo)
	}
	if config := c.snapshot.TargetConfig(target); config != nil {
		return config, nil
	}
	return nil, sqlerr.New(pgerrcode.UndefinedObject, fmt.Sprintf("target %q has been removed",
		target), "Add it again with shunt.add_target.")
}

// site returns a target's participant, and connects to it on first use.
func (c *change) site(ctx context.Context, target string) (*participant, error) {
	if s := c.sites[target]; s != nil {
		return s, nil
	}
	config, err := c.config(target)
	if err != nil {
		return nil, err
	}
	s, err := site.Dial(ctx, target, config, site.Options{
		RouterID: c.snapshot.RouterID, ConnectionName: c.waiter.ConnectionName, LockTimeout: c.waiter.Timeout(),
	})
	if err != nil {
		return nil, err
	}
	c.sites[target] = &participant{Site: s}
	return c.sites[target], nil
}

// siteFor returns the site of a target that is about to be told of a schema.
func (c *change) siteFor(ctx context.Context, target, schema string) (*participant, error) {
	s, err := c.site(ctx, target)
	if err != nil {
		return nil, err
	}
	return s, s.RequireSchema(schema)
}

func (c *change) orderedSites() []*participant {
	var sites []*participant
	for _, name := range slices.Sorted(maps.Keys(c.sites)) {
		sites = append(sites, c.sites[name])
	}
	return sites
}

func (c *change) activeSites() []*participant {
	return slices.DeleteFunc(c.orderedSites(), func(s *participant) bool { return !s.active })
}

// link returns the connection that has the change's transaction in a database that takes part.
func (c *change) link(database string) *link.Link {
	if database == link.Home {
		return c.home.Link
	}
	return c.sites[database].Link
}

// numberOf returns a database's number, also that of a target which the change removes.
func (c *change) numberOf(database string) mapping.Database {
	if db, ok := c.plan.Layout.Targets[database]; ok {
		return db
	}
	db, _ := c.snapshot.TargetNamed(database) // Home for any other name
	return db
}
