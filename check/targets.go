package check

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/installer"
	"github.com/pgshunt/pgshunt/site"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A target is one that answers.
type target struct {
	*site.Site
	// drifted holds the tables whose rows cannot be compared there.
	drifted map[mapping.Name]bool
}

// dial connects to home or a target, which must have the shunt schema.
func dial(ctx context.Context, name string, config *pgconn.Config, routerID string) (*site.Site, error) {
	endpoint.Resolve(ctx, config)
	s, err := site.Dial(ctx, name, config, site.Options{RouterID: routerID, ConnectionName: "pgshunt check", LockTimeout: lockTimeout})
	if err == nil && !s.Installed {
		s.Close()
		return nil, installer.ErrNotInstalled(name)
	}
	return s, err
}

// reachTargets waits for all at once, since several may be down.
func (c *checker) reachTargets(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(c.Conninfos))
	reached, failures := make([]*target, len(names)), make([]error, len(names))
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() error {
			reached[i], failures[i] = c.reach(ctx, name)
			return ctx.Err()
		})
	}
	err := group.Wait()
	for i, name := range names {
		switch {
		case failures[i] == nil:
			c.targets[name] = reached[i]
			c.checkAcceptance(reached[i])
		case sqlerr.From(failures[i]).Code == pgerrcode.SQLClientUnableToEstablishSQLConnection:
			c.find(Unreachable, name, "", sqlerr.From(failures[i]).Message,
				"Start its server, or give it its new address with shunt.alter_target.")
		default:
			c.fail(Unusable, name, "", failures[i])
		}
	}
	return err
}

func (c *checker) reach(ctx context.Context, name string) (*target, error) {
	config, err := endpoint.Parse(c.Conninfos[name])
	if err != nil {
		return nil, mapping.ErrUnreachable(name, err)
	}
	s, err := dial(ctx, name, config, c.Layout.RouterID)
	if err != nil {
		return nil, err
	}
	return &target{Site: s, drifted: map[mapping.Name]bool{}}, nil
}

func (c *checker) checkAcceptance(t *target) {
	var needed []string
	for _, p := range c.Layout.Placements {
		if slices.Contains(p.Targets(mapping.Current), t.Name) {
			needed = append(needed, p.Schema)
		}
	}
	for _, rule := range c.Layout.Rules {
		if rule.Target == t.Name {
			needed = append(needed, rule.Schema)
		}
	}
	for _, schema := range slices.Compact(slices.Sorted(slices.Values(needed))) {
		if err := t.RequireSchema(schema); err != nil {
			c.fail(NotAccepted, t.Name, schema, err)
		}
	}
}

// serving returns the targets of an object that answer and accept it.
func (c *checker) serving(p mapping.Placement) (targets []*target) {
	for _, name := range slices.Sorted(slices.Values(p.Targets(mapping.Current))) {
		if t := c.targets[name]; t != nil && t.Accepts(p.Schema) {
			targets = append(targets, t)
		}
	}
	return targets
}

// onEach runs do on all the targets at once. A failure on one leaves the others' connections open.
func onEach(targets []*target, do func(int, *target) error) error {
	var group errgroup.Group
	for i, t := range targets {
		group.Go(func() error { return do(i, t) })
	}
	return group.Wait()
}
