package reshape

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/reshape/definition"
	"github.com/pgshunt/pgshunt/reshape/link"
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

	active bool // it has something to stage or seal
	staged bool // its stage may have committed
}

// config returns the login that this transaction gave a target, or else the one in force.
func (c *change) config(target string) (*pgconn.Config, error) {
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

// dial opens a new connection to a target, which the caller must close.
func (c *change) dial(ctx context.Context, target string) (*site, error) {
	config, err := c.config(target)
	if err != nil {
		return nil, err
	}
	config = config.Copy()
	config.RuntimeParams["application_name"] = "pgshunt change"
	conn, err := mapping.Connect(ctx, target, config)
	if ctx.Err() != nil && err != nil {
		return nil, link.ErrCanceled()
	} else if err != nil {
		return nil, err
	}
	s := &site{Catalog: definition.NewCatalog(&link.Link{Name: target, Conn: conn})}
	if err := c.greet(ctx, s); err != nil {
		mapping.Disconnect(conn)
		return nil, err
	}
	return s, nil
}

func (c *change) greet(ctx context.Context, s *site) error {
	err := s.Do(ctx, func(ctx context.Context) (err error) {
		s.installed, err = mapping.Installed(ctx, s.Name, s.Conn)
		return err
	})
	if err == nil {
		err = s.Script(ctx, "SET search_path = pg_catalog, pg_temp")
	}
	if err != nil || !s.installed {
		return err
	}
	if err := c.fixSettings(ctx, s.Link); err != nil {
		return err
	}
	return c.readAcceptance(ctx, s)
}

func (c *change) readAcceptance(ctx context.Context, s *site) (err error) {
	s.accepted, err = link.Value[[]string](ctx, s.Link,
		"SELECT jsonb_agg(object_owner) FROM shunt.accepted_mappings WHERE router_id = $1", c.plan.layout.RouterID)
	return err
}

// site returns the change's one site for a target.
func (c *change) site(ctx context.Context, target string) (*site, error) {
	if s := c.sites[target]; s != nil {
		return s, nil
	}
	s, err := c.dial(ctx, target)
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
	err := sqlerr.From(mapping.ErrNotAccepted(schema, s.Name, c.plan.layout.RouterID))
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
	return s.Exec(ctx, "SELECT shunt.begin_visit($1, $2)", c.plan.layout.RouterID, query.JSON(c.number))
}

// disconnect rolls back whatever the sites have not committed.
func (c *change) disconnect() {
	for _, s := range c.sites {
		mapping.Disconnect(s.Conn)
	}
}
