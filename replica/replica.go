// Package replica chooses a standby for a read, among those that give the primary's answer.
//
// Before each read, the primary is asked for its position in WAL, and a replica serves only once it has replayed that far.
// So the read sees every commit that ended before it began: whoever made it, through whichever router or function,
// be it of rows, definitions or the layout. Sessions keep no state for this, and writes pay nothing.
// Reads that arrive together share the queries for the positions.
package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// checkInterval is how often a replica is checked, and so how soon one that has caught up serves again.
const checkInterval = 100 * time.Millisecond

// A replica is one row of shunt.replica, and what is known of its server.
type replica struct {
	target  string
	config  *pgconn.Config
	weight  uint64
	primary *primary
	log     zerolog.Logger
	// checked is closed after the first check.
	checked chan struct{}

	// connected is nil while the server is down, and serving also while it is passed over.
	connected, serving atomic.Pointer[Standby]
	refusals           refusals
	lagBytes, reads    atomic.Uint64

	// fault is why it was last passed over, as logged. It belongs to watch.
	fault string
}

// watch keeps serving up to date until ctx ends.
func (r *replica) watch(ctx context.Context) {
	var standbys sync.WaitGroup
	defer standbys.Wait()
	defer r.serving.Store(nil)
	markChecked := sync.OnceFunc(func() { close(r.checked) })
	for ; ctx.Err() == nil; sleep(ctx, checkInterval) {
		s, err := r.standby(ctx, &standbys)
		if err == nil {
			err = r.check(ctx, s)
		}
		if err != nil {
			s = nil
		}
		r.serving.Store(s)
		if ctx.Err() == nil {
			r.logChange(err)
		}
		r.refusals.forgetOld()
		markChecked()
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// standby returns the present run of the server. If it has to connect, it runs the result in a group.
func (r *replica) standby(ctx context.Context, group *sync.WaitGroup) (*Standby, error) {
	if s := r.connected.Load(); s != nil && !s.progress.isStopped() {
		return s, nil
	}
	r.connected.Store(nil)
	r.serving.Store(nil)
	conn, err := connectReplica(ctx, r.target, r.config)
	if err != nil {
		return nil, err
	}
	s := newStandby(r, conn)
	r.connected.Store(s)
	group.Go(func() { s.run(ctx) })
	return s, nil
}

// check says why a standby cannot serve, if it cannot.
func (r *replica) check(ctx context.Context, s *Standby) error {
	if err := s.ping(ctx); err != nil {
		return err
	}
	now, err := r.primary.samples.get(ctx)
	if err != nil {
		return err
	}
	err = s.awaitReplay(ctx, now.position)
	r.lagBytes.Store(now.LSN - min(now.LSN, s.replayed.Load().LSN))
	return err
}

// logChange logs the result of a check if it differs from the last. Lag comes and goes too often for a warning.
func (r *replica) logChange(err error) {
	var fault string
	if err != nil {
		fault = sqlerr.From(err).Message
	}
	switch {
	case fault == r.fault:
	case err == nil:
		r.log.Debug().Msg("replica serves")
	case errors.Is(err, errLags):
		r.log.Debug().Msg("replica lags")
	default:
		r.log.Warn().Str("cause", fault).Msg("replica is passed over")
	}
	r.fault = fault
}
