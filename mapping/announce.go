package mapping

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping/query"
)

const (
	// watcherName, followed by the version that it has read, is the application_name of a watcher's connection to home.
	watcherName = "pgshunt watcher at "
	// peerPatience is how long Announce waits for another router.
	peerPatience = 2 * time.Second
)

// acknowledge shows other routers which version this one has read.
func (h *homeReader) acknowledge(ctx context.Context, conn *pgconn.PgConn) error {
	name := watcherName + strconv.FormatInt(h.layout.Version, 10)
	if conn.ParameterStatus("application_name") == name {
		return nil
	}
	return query.Exec(ctx, conn, "SELECT set_config('application_name', $1, false)", name)
}

// Announce reads a change that has just committed, and waits until every other router of this home has read it too.
func (w *Watcher) Announce(ctx context.Context) error {
	snapshot, err := w.Refresh(ctx)
	if err != nil {
		return err
	}
	for db := range snapshot.Up.All() {
		// A target's own transaction could not say so, if it was prepared. Routers also poll, so a failure only delays them.
		_ = w.With(ctx, db, func(conn *pgconn.PgConn) error { return query.Script(ctx, conn, "NOTIFY shunt") })
	}
	for deadline := time.Now().Add(peerPatience); ; time.Sleep(time.Millisecond) {
		var behind int
		err := w.With(ctx, Home, func(conn *pgconn.PgConn) (err error) {
			behind, err = query.Value[int](ctx, conn, `
				SELECT count(*) FROM pg_stat_activity
				WHERE datname = current_database() AND substring(application_name FROM '^' || $1 || '(\d{1,18})$')::bigint < $2`,
				watcherName, query.JSON(snapshot.Committed))
			return err
		})
		if err != nil || behind == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%d did not answer within %s", behind, peerPatience)
		}
	}
}
