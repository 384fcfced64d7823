// Package replica chooses a standby for a read, among those that give the primary's answer.
//
// Before each read, the primary is asked for its position in WAL, and a replica serves only once it has replayed that far.
// So the read sees every commit that ended before it began: whoever made it, through whichever router or function,
// be it of rows, definitions or the layout. Sessions keep no state for this, and writes pay nothing.
// Reads that arrive together share the questions.
package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxLag is how long a read waits for a replica to replay, and maxSilence for one to say how far it is.
	maxLag, maxSilence = 20 * time.Millisecond, 250 * time.Millisecond
	// checkInterval is how often a replica is looked at besides, and so how soon one that has caught up serves again.
	checkInterval = 100 * time.Millisecond
	// refusalLasts is how long a replica is passed over after it has refused a client's connection.
	refusalLasts = time.Second
)

// A Standby is a replica's server for as long as it runs without a break. One that restarts may be further behind than it was.
type Standby struct {
	// Config leads to this run of this server, or nowhere.
	Config *pgconn.Config

	replica  *replica
	sockets  *endpoint.Sockets
	progress *gauge[position]
	// replayed is the last that progress gave.
	replayed atomic.Pointer[position]
}

// A replica is one entry of shunt.replica.
type replica struct {
	target  string
	config  *pgconn.Config
	weight  uint64
	primary *gauge[sample]
	log     zerolog.Logger
	// serving is nil while the replica is passed over.
	serving atomic.Pointer[Standby]
	refused atomic.Pointer[time.Time]
	// fault is why it was last passed over, as logged. It belongs to watch.
	fault string
}

var (
	errLags     = fmt.Errorf("it takes more than %s to replay a commit", maxLag)
	errSilent   = errors.New("it does not answer")
	errStranger = errors.New("it is not a standby of the target's present primary")
	errRefused  = errors.New("it has refused a client's connection")
)

// watch keeps serving up to date until ctx ends. It calls tried after each look.
func (r *replica) watch(ctx context.Context, tried func()) {
	defer r.serving.Store(nil)
	var s *Standby
	for ; ctx.Err() == nil; pause(ctx, checkInterval) {
		var err error
		if s == nil {
			s, err = r.connect(ctx)
		}
		if err == nil {
			err = r.check(ctx, s)
		}
		if err == nil {
			r.serving.Store(s)
		} else {
			r.serving.Store(nil)
		}
		if s != nil && s.progress.ended() {
			s = nil
		}
		r.note(ctx, err)
		tried()
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (r *replica) check(ctx context.Context, s *Standby) error {
	if _, err := s.progress.read(ctx); err != nil {
		return err
	}
	if refused := r.refused.Load(); refused != nil && time.Since(*refused) < refusalLasts {
		return errRefused
	}
	now, err := r.primary.read(ctx)
	if err != nil {
		return err
	}
	return s.reach(ctx, now.position)
}

// note logs a change of the replica's state. Lag comes and goes too often for a warning.
func (r *replica) note(ctx context.Context, err error) {
	var fault string
	if err != nil {
		fault = sqlerr.From(err).Message
	}
	switch {
	case fault == r.fault || ctx.Err() != nil:
	case err == nil:
		r.log.Debug().Msg("replica serves")
	case errors.Is(err, errLags):
		r.log.Debug().Msg("replica lags")
	default:
		r.log.Warn().Str("cause", fault).Msg("replica is passed over")
	}
	r.fault = fault
}

// sameRunSQL tells whether a server is still a standby, and the one that has the watching process. A name may lead to several.
const sameRunSQL = `
	SELECT pg_catalog.to_jsonb(pg_catalog.pg_is_in_recovery()
		AND pg_catalog.timestamptz_eq(pg_catalog.pg_postmaster_start_time(), $1) AND EXISTS (SELECT FROM pg_catalog.pg_stat_get_activity($2)))`

func (r *replica) connect(ctx context.Context) (*Standby, error) {
	conn, err := connectReplica(ctx, r.target, r.config)
	if err != nil {
		return nil, err
	}
	s := &Standby{Config: r.config.Copy(), replica: r, sockets: endpoint.NewSockets()}
	s.progress = startGauge(ctx, r.config, func(ctx context.Context) (position, error) {
		at, err := conn.replayed(ctx)
		if err == nil {
			s.replayed.Store(&at)
		} else if pgconn.Timeout(err) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.sockets.Close() // its readers then turn to the primary
		}
		return at, err
	}, conn.close, conn.IsClosed)
	s.Config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		return s.sockets.Dial(ctx, r.config.DialFunc, network, address)
	}
	watcher := query.JSON(conn.PID())
	s.Config.ValidateConnect = func(ctx context.Context, other *pgconn.PgConn) error {
		same, err := query.Value[bool](ctx, other, sameRunSQL, conn.Started, watcher)
		if err == nil && !same {
			return errStranger
		}
		return err
	}
	return s, nil
}

// has reports whether the standby is known to have replayed up to a position.
func (s *Standby) has(want position) bool {
	at := s.replayed.Load()
	return at != nil && at.history == want.history && at.LSN >= want.LSN
}

// reach waits for the standby to replay up to a position. It goes by the standby's answers, so a busy router does not make it seem to lag.
func (s *Standby) reach(ctx context.Context, want position) error {
	if s.has(want) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxSilence, errSilent)
	defer cancel()
	for began := time.Now(); ; {
		waited := time.Since(began)
		switch at, err := s.progress.read(ctx); {
		case err != nil:
			return err
		case at.history != want.history:
			return errStranger
		case at.LSN >= want.LSN:
			return nil
		case waited > maxLag:
			return errLags
		}
		time.Sleep(waited / 2)
	}
}

// Refused passes the replica over for a while, since a client could not connect to it.
func (s *Standby) Refused(cause error) {
	r := s.replica
	r.refused.Store(new(time.Now()))
	if r.serving.CompareAndSwap(s, nil) {
		r.log.Warn().Str("cause", sqlerr.From(cause).Message).Msg("a client cannot connect to a replica")
	}
}

// CatchUp reports whether the standby has all that the primary has committed by now, once it has had a moment for that.
func (s *Standby) CatchUp(ctx context.Context) bool {
	now, err := s.replica.primary.read(ctx)
	return err == nil && s.keepsUp(ctx, now.position)
}

// keepsUp is reach, and passes over a replica that fails at it.
func (s *Standby) keepsUp(ctx context.Context, want position) bool {
	err := s.reach(ctx, want)
	if err != nil && ctx.Err() == nil {
		s.replica.serving.CompareAndSwap(s, nil)
	}
	return err == nil
}
