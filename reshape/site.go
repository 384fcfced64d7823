package reshape

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A site is a target that takes part in a change, reached by its housekeeping login, or for DDL by the client's.
type site struct {
	*definition.Catalog
	installed bool
	accepted  []string // schemas

	objects  []*definition.Object   // what it must have, as home defines it
	extras   [][]*definition.Object // the closures of functions that it is given if it can take them
	replicas []*replica
	build    *definition.Build

	deferred []string // the statements that add the parts which would act on the rows that are still to come

	active  bool // it has something to stage
	indexed bool // it may have an index that DDL has built ahead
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
		config, err := pgconn.ParseConfig(call.Conninfo)
		if err != nil { // its text may quote the password
			return nil, sqlerr.New(pgerrcode.InvalidParameterValue, fmt.Sprintf("the conninfo of target %q is not valid", target),
				"Give a libpq URL or a key=value string. Any file that it names must be readable by the router.")
		}
		return config, nil
	}
	for _, t := range c.snapshot.Targets {
		if t.Name == target {
			return t.Config, nil
		}
	}
	return nil, sqlerr.New(pgerrcode.UndefinedObject, fmt.Sprintf("target %q has been removed", target), "Add it again with shunt.add_target.")
}

// routerID works for DDL, which may have no snapshot, and for a sweep, which may have no plan.
func (c *change) routerID() string {
	if c.plan != nil {
		return c.plan.layout.RouterID
	}
	return c.snapshot.RouterID
}

// tag sets the names that this home's routers give to things on a server apart from those of other homes.
func tag(routerID string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(routerID))) }

// connectionName is the application_name of a change's connections, by which a sweep finds them.
func (c *change) connectionName(id int64) string {
	return fmt.Sprintf("pgshunt change %s %d", tag(c.snapshot.RouterID), id)
}

// dial opens a new connection to a target, which the caller must close. A sweep's has the id zero.
func (c *change) dial(ctx context.Context, target string, id int64) (*site, error) {
	config, err := c.config(target)
	if err != nil {
		return nil, err
	}
	l, err := link.Dial(ctx, target, config, map[string]string{"application_name": c.connectionName(id)})
	if err != nil {
		return nil, err
	}
	s := &site{Catalog: definition.NewCatalog(l)}
	if err := c.greet(ctx, s); err != nil {
		housekeeping.Disconnect(l.Conn)
		return nil, err
	}
	return s, nil
}

func (c *change) greet(ctx context.Context, s *site) error {
	err := s.Do(ctx, func(ctx context.Context) (err error) {
		s.installed, err = installer.Installed(ctx, s.Name, s.Conn)
		return err
	})
	if err == nil {
		err = s.Script(ctx, "SET search_path = pg_catalog, pg_temp")
	}
	if err != nil || !s.installed {
		return err
	}
	if err := link.Configure(ctx, s.Link, c.lockTimeout()); err != nil {
		return err
	}
	return c.readAcceptance(ctx, s)
}

func (c *change) readAcceptance(ctx context.Context, s *site) (err error) {
	s.accepted, err = link.Value[[]string](ctx, s.Link,
		"SELECT jsonb_agg(object_owner) FROM shunt.accepted_mappings WHERE router_id = $1", c.routerID())
	return err
}

// site returns the change's one site for a target.
func (c *change) site(ctx context.Context, target string) (*site, error) {
	if s := c.sites[target]; s != nil {
		return s, nil
	}
	s, err := c.dial(ctx, target, c.ledger.id)
	if err != nil {
		return nil, err
	}
	c.sites[target] = s
	return s, nil
}

// siteFor returns the site of a target that is about to be told of a schema.
func (c *change) siteFor(ctx context.Context, target, schema string) (*site, error) {
	s, err := c.site(ctx, target)
	if err != nil {
		return nil, err
	}
	return s, c.requireSchema(s, schema)
}

func (c *change) requireSchema(s *site, schema string) error {
	if slices.Contains(s.accepted, schema) {
		return nil
	}
	err := sqlerr.From(mapping.ErrNotAccepted(schema, s.Name, c.routerID()))
	if !s.installed {
		err.Detail = "It also lacks the shunt schema, which pgshunt install creates."
	}
	return err
}

// requireAccepted checks the schemas that hold the objects. One that holds only an extension needs no acceptance.
func (c *change) requireAccepted(s *site, objects []*definition.Object) error {
	for _, o := range objects {
		if o.Kind == definition.Extension || o.Kind == definition.Schema {
			continue
		}
		if err := c.requireSchema(s, o.Schema); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) orderedSites() []*site {
	var sites []*site
	for _, name := range slices.Sorted(maps.Keys(c.sites)) {
		sites = append(sites, c.sites[name])
	}
	return sites
}

func (c *change) activeSites() []*site {
	return slices.DeleteFunc(c.orderedSites(), func(s *site) bool { return !s.active })
}

// eachSite runs f on the active sites at once. f may read the plan and home's catalog, but not use home's connection.
func (c *change) eachSite(ctx context.Context, f func(context.Context, *site) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range c.activeSites() {
		group.Go(func() error { return f(ctx, s) })
	}
	return group.Wait()
}

// begin opens a transaction on a site, once any earlier change has left it.
func (c *change) begin(ctx context.Context, s *site) error {
	if err := s.Script(ctx, "BEGIN READ WRITE"); err != nil {
		return err
	}
	return s.Exec(ctx, "SELECT shunt.begin_visit($1, $2)", c.snapshot.RouterID, query.JSON(c.number))
}

// link returns the connection that has the change's transaction in a database that takes part.
func (c *change) link(database string) *link.Link {
	if database == link.Home {
		return c.home.Link
	}
	return c.sites[database].Link
}

// numberOf also knows a target that the change removes.
func (c *change) numberOf(database string) mapping.Database {
	if db, ok := c.plan.layout.Targets[database]; ok {
		return db
	}
	for db, t := range c.snapshot.Targets {
		if t.Name == database {
			return db
		}
	}
	return mapping.Home
}
