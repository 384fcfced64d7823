package watch

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

const (
	// watcherName is the application_name of a watcher's connection to home, given the version and the hold that it has read.
	watcherName = "pgshunt watcher at %d, hold %d"
	// These find the two in such a name.
	versionRead, holdRead = `^pgshunt watcher at (\d{1,18}),`, `^pgshunt watcher at \d+, hold (\d{1,18})$`
	// peerPatience is how long Announce waits for another router.
	peerPatience = 2 * time.Second
)

// acknowledge shows other routers which version this one has read.
func (h *homeReader) acknowledge(ctx context.Context, conn *pgconn.PgConn) error {
	name := fmt.Sprintf(watcherName, h.layout.Version, h.watcher.period.Load().hold.Serial)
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
	return w.With(ctx, mapping.Home, func(home *pgconn.PgConn) error {
		behind, err := awaitPeers(ctx, home, versionRead, snapshot.Committed, peerPatience)
		if behind > 0 {
			return fmt.Errorf("%d did not answer within %s", behind, peerPatience)
		}
		return err
	})
}

// AwaitHold waits until every router enforces a hold that home has recorded, or has had time to.
func AwaitHold(ctx context.Context, home *pgconn.PgConn, h *mapping.Hold) error {
	_, err := awaitPeers(ctx, home, holdRead, h.Serial, h.Drain+h.Drain/2)
	return err
}

// awaitPeers waits until the number that pattern finds in each router's application_name has reached number.
// It returns how many are still behind when patience runs out.
func awaitPeers(ctx context.Context, home *pgconn.PgConn, pattern string, number int64, patience time.Duration) (int, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		behind, err := query.Value[int](ctx, home, `
			SELECT count(*) FROM pg_stat_get_activity(NULL) a JOIN pg_database d ON d.oid = a.datid
			WHERE datname = current_database() AND substring(application_name FROM $1)::bigint < $2`, pattern, query.JSON(number))
		if err != nil || behind == 0 || time.Now().After(deadline) {
			return behind, err
		}
	}
}
