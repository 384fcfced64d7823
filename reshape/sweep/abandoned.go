package sweep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/reshape/journal"
	"github.com/pgshunt/pgshunt/reshape/locks"
)

// Abandoned sweeps after the changes whose routers have died, hung or failed to sweep, until ctx ends.
func Abandoned(ctx context.Context, w *watch.Watcher, log zerolog.Logger) {
	const interval, retryInterval = 100 * time.Millisecond, time.Second
	for pause := interval; link.Sleep(ctx, pause) == nil; {
		snapshot := w.Snapshot()
		untidy := slices.DeleteFunc(slices.Clone(w.Untidy()), func(name string) bool { return isDown(snapshot, name) })
		if pause = interval; len(untidy) == 0 {
			continue
		}
		if err := sweepAbandoned(ctx, w, log); err != nil && ctx.Err() == nil {
			log.Warn().Err(err).Msg("cannot yet tidy after a change of the layout")
			pause = retryInterval
		}
	}
}

func isDown(snapshot *mapping.Snapshot, target string) bool {
	db, known := snapshot.TargetNamed(target)
	return known && !snapshot.Up.Has(db)
}

func sweepAbandoned(ctx context.Context, w *watch.Watcher, log zerolog.Logger) error {
	defer func() { _, _ = w.Refresh(ctx) }() // so that Untidy is up to date; it keeps trying
	work, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	j, err := journal.TryOpen(work, w.HomeConfig(), abort)
	if j == nil {
		return err
	}
	defer j.Close()
	if err := j.EndOthers(work, 0); err != nil {
		return err
	}
	snapshot, err := w.Refresh(work) // its targets are then those of the layout
	if err != nil {
		return err
	}
	s := Sweeper{
		Journal: j,
		Config:  snapshot.TargetConfig,
		Waiter:  locks.Waiter{ConnectionName: journal.ConnectionName(snapshot.RouterID, 0)},
		Warn:    func(report *pgconn.PgError) { log.Warn().Msg(report.Message) },
	}
	failures, err := s.Run(work, func(name string) bool { return !isDown(snapshot, name) })
	if err = errors.Join(failures.Err(), err); err == nil {
		log.Info().Msg("tidied after a change of the layout")
	}
	return err
}
