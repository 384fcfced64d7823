package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
)

// verifierTimeout bounds how long a login waits to hear of the targets' verifiers.
const verifierTimeout = 2 * time.Second

// ownRoleSQL tells whether a target has a role that no router of this home keeps up to date.
const ownRoleSQL = `
	SELECT to_jsonb(EXISTS (SELECT FROM pg_roles
	                        WHERE rolname = $1 AND shobj_description(oid, 'pg_authid') IS DISTINCT FROM shunt.role_mark($2)))`

// verifiersDiffer reports whether some target has its own SCRAM verifier for a role, other than home's.
// The keys from the client's SCRAM exchange could not log in there.
func (s *Server) verifiersDiffer(ctx context.Context, role, atHome string) bool {
	ctx, cancel := context.WithTimeout(ctx, verifierTimeout)
	defer cancel()
	layout := s.cluster.Watcher.Snapshot()
	var differ atomic.Bool
	var all sync.WaitGroup
	for db := range layout.Up.Without(mapping.Home).All() {
		all.Go(func() {
			_ = s.cluster.Watcher.With(ctx, db, func(conn *pgconn.PgConn) error { // a target that fails now says so when it is needed
				if own, err := query.Value[bool](ctx, conn, ownRoleSQL, role, layout.RouterID); err != nil || !own {
					return err
				}
				verifier, err := login.ReadVerifier(ctx, conn, role)
				if err == nil && verifier != atHome {
					differ.Store(true)
				}
				return err
			})
		})
	}
	all.Wait()
	return differ.Load()
}
