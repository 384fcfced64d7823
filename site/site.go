// Package site is a target as the router sees it while it changes or checks the layout.
//
// A site knows which schemas its target accepts, and how the tables there came by their rows.
// Callers ask it before they tell the target of a schema.
package site

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Site is a connection to a target, with the definitions read on it and the schemas that the target accepts from one home.
type Site struct {
	*definition.Catalog
	RouterID  string
	Installed bool // it has the shunt schema
	accepted  []string
}

// Options says how to open a site under its housekeeping login.
type Options struct {
	RouterID       string
	ConnectionName string // its application_name
	LockTimeout    time.Duration
}

// Dial opens a site, which the caller must close. A target without the shunt schema is no error, and accepts nothing.
func Dial(ctx context.Context, name string, config *pgconn.Config, options Options) (*Site, error) {
	l, err := link.Dial(ctx, name, config, map[string]string{"application_name": options.ConnectionName})
	if err != nil {
		return nil, err
	}
	s := &Site{Catalog: definition.NewCatalog(l), RouterID: options.RouterID}
	if err := s.setUp(ctx, options.LockTimeout); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Site) setUp(ctx context.Context, lockTimeout time.Duration) error {
	err := s.Do(ctx, func(ctx context.Context) (err error) {
		s.Installed, err = installer.Installed(ctx, s.Name, s.Conn)
		return err
	})
	if err != nil || !s.Installed {
		return err
	}
	if err := link.Configure(ctx, s.Link, lockTimeout); err != nil {
		return err
	}
	return s.ReadAcceptance(ctx)
}

// On returns the site on a client's connection to a target. It accepts nothing until ReadAcceptance.
func On(l *link.Link, routerID string) *Site {
	return &Site{Catalog: definition.NewCatalog(l), RouterID: routerID, Installed: true}
}

// ReadAcceptance reads which schemas the target accepts now.
func (s *Site) ReadAcceptance(ctx context.Context) (err error) {
	s.accepted, err = link.Value[[]string](ctx, s.Link,
		"SELECT jsonb_agg(object_owner) FROM shunt.accepted_mappings WHERE router_id = $1", s.RouterID)
	return err
}

// Accepts reports whether the target accepts a schema.
func (s *Site) Accepts(schema string) bool { return slices.Contains(s.accepted, schema) }

// RequireSchema returns the error for a schema that the target does not accept.
func (s *Site) RequireSchema(schema string) error {
	if s.Accepts(schema) {
		return nil
	}
	err := sqlerr.From(mapping.ErrNotAccepted(schema, s.Name, s.RouterID))
	if !s.Installed {
		err.Detail = "It also lacks the shunt schema, which pgshunt install creates."
	}
	return err
}

// RequireSchemasOf checks the schemas that hold some objects. One that holds only an extension needs no acceptance.
func (s *Site) RequireSchemasOf(objects []*definition.Object) error {
	for _, o := range objects {
		if o.Kind == definition.Extension || o.Kind == definition.Schema {
			continue
		}
		if err := s.RequireSchema(o.Schema); err != nil {
			return err
		}
	}
	return nil
}

// Identities returns those of the target's functions, operators, types and collations that the router may use.
func (s *Site) Identities(ctx context.Context) ([]string, error) {
	return link.Value[[]string](ctx, s.Link, watch.IdentitiesSQL, query.JSON(s.accepted))
}

// Begin opens a transaction for the change with this number. It waits for an earlier change's, and fails after a later one's.
func (s *Site) Begin(ctx context.Context, number int64) error {
	if err := s.Script(ctx, "BEGIN READ WRITE"); err != nil {
		return err
	}
	return s.Exec(ctx, "SELECT shunt.begin_visit($1, $2)", s.RouterID, query.JSON(number))
}

// Each runs do on some sites at once, and cancels the rest if one fails. do must use no connection but its own site's.
func Each[S any](ctx context.Context, sites []S, do func(context.Context, S) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range sites {
		group.Go(func() error { return do(ctx, s) })
	}
	return group.Wait()
}
