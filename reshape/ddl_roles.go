package reshape

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
)

const absentRolesSQL = "SELECT jsonb_agg(name) FROM jsonb_array_elements_text($1) name WHERE name NOT IN (SELECT rolname FROM pg_roles)"

// provideRoles commits on a site the roles that its definitions name. Roles belong to a server, which targets may
// share, so they cannot be made in the client's transaction. One that home has yet to commit is inert until then.
func (r *redefinition) provideRoles(ctx context.Context, s *site) error {
	names := []string{}
	for _, o := range s.objects {
		names = append(names, o.Roles()...)
	}
	slices.Sort(names)
	missing, err := link.Value[[]string](ctx, s.Link, absentRolesSQL, query.JSON(slices.Compact(names)))
	if err != nil || missing == nil {
		return err
	}
	roles, err := committedRoles(ctx, r.watcher, missing)
	if err != nil {
		return err
	}
	return r.watcher.With(ctx, r.plan.layout.Targets[s.Name], func(conn *pgconn.PgConn) error {
		return (&link.Link{Name: s.Name, Conn: conn}).Exec(ctx, `
			SELECT shunt.copy_roles($1::jsonb || coalesce(jsonb_agg(shunt.inert_role(name)), '[]'), $3) FROM jsonb_array_elements_text($2) name
			WHERE NOT $1::jsonb @> jsonb_build_array(jsonb_build_object('name', name))`, string(roles), query.JSON(missing), r.plan.layout.RouterID)
	})
}

// strangers returns a test for grants to the roles that are a site's own, and so none of home's business.
func (r *redefinition) strangers(ctx context.Context, s *site) (func(definition.Part) bool, error) {
	all, err := link.Value[[]string](ctx, s.Link, "SELECT jsonb_agg(rolname) FROM pg_roles")
	if err != nil {
		return nil, err
	}
	own, err := link.Value[[]string](ctx, r.home.Link, absentRolesSQL, query.JSON(all))
	return func(grant definition.Part) bool { return len(grant.Roles) > 0 && slices.Contains(own, grant.Roles[0]) }, err
}

// followingRoles makes the routers of one process take turns, since their targets may share a server.
var followingRoles sync.Mutex

// FollowRoles makes the roles that the router has copied to targets what they are at home now. With dropping,
// those that home lacks are dropped. Otherwise they only become inert, since home may be about to commit them.
func FollowRoles(ctx context.Context, w *watch.Watcher, dropping bool) error {
	followingRoles.Lock()
	defer followingRoles.Unlock()
	snapshot := w.Snapshot()
	var failures []error
	for db := range mapping.Everywhere.All() {
		switch {
		case snapshot.Targets[db] == nil:
		case !snapshot.Up.Has(db):
			failures = append(failures, mapping.ErrUnreachable(snapshot.DatabaseName(db), nil))
		case snapshot.Accepts(db):
			failures = append(failures, w.With(ctx, db, func(conn *pgconn.PgConn) error {
				return followRolesOn(ctx, w, &link.Link{Name: snapshot.DatabaseName(db), Conn: conn}, dropping)
			}))
		}
	}
	return errors.Join(failures...)
}

// followRolesOn reads home only once it has the target to itself, so that an older reading never replaces a newer.
func followRolesOn(ctx context.Context, w *watch.Watcher, target *link.Link, dropping bool) error {
	routerID := w.Snapshot().RouterID
	if err := target.Script(ctx, "BEGIN; SELECT shunt.lock_roles()"); err != nil {
		return err
	}
	names, err := link.Value[[]string](ctx, target, "SELECT shunt.copied_roles($1)", routerID)
	if err != nil {
		return err
	}
	if names != nil {
		roles, err := committedRoles(ctx, w, names)
		if err != nil {
			return err
		}
		if err := target.Exec(ctx, "SELECT shunt.follow_roles($1, $2, $3)", string(roles), routerID, query.JSON(dropping)); err != nil {
			return err
		}
	}
	return target.Script(ctx, "COMMIT")
}

// rolesInterval is how soon a target follows a change of roles that it has missed.
const rolesInterval = 500 * time.Millisecond

// KeepRoles runs FollowRoles whenever home's catalog has changed or a target has come back, until ctx ends.
func KeepRoles(ctx context.Context, w *watch.Watcher, log zerolog.Logger) {
	ticker := time.NewTicker(rolesInterval)
	defer ticker.Stop()
	var tried, followed uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		generation := w.Snapshot().Generation
		if generation == followed {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, afterwardsTimeout)
		if err := FollowRoles(attempt, w, false); err == nil {
			followed = generation
		} else if tried != generation && ctx.Err() == nil {
			log.Debug().Err(err).Msg("a target has yet to follow home's roles")
		}
		tried = generation
		cancel()
	}
}
