package roles

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
)

// followingRoles makes the routers of one process take turns, since their targets may share a server.
var followingRoles sync.Mutex

// Follow makes the roles that the router has copied to targets what they are at home now. With dropping,
// those that home lacks are dropped. Otherwise they only lose their login and groups, since home may be about to commit them.
func Follow(ctx context.Context, w *watch.Watcher, dropping bool) error {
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

const (
	// rolesInterval is how soon a target follows a change of roles that it has missed.
	rolesInterval  = 500 * time.Millisecond
	attemptTimeout = 10 * time.Second
)

// Keep runs Follow whenever home's catalog has changed or a target has come back, until ctx ends.
func Keep(ctx context.Context, w *watch.Watcher, log zerolog.Logger) {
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
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		if err := Follow(attempt, w, false); err == nil {
			followed = generation
		} else if tried != generation && ctx.Err() == nil {
			log.Debug().Err(err).Msg("a target has yet to follow home's roles")
		}
		tried = generation
		cancel()
	}
}
