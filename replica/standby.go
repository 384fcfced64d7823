package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const (
	// maxLag is how long a read waits for a replica to replay.
	maxLag = 20 * time.Millisecond
	// maxSilence is how long a replica may take to say how far it has replayed.
	maxSilence = 250 * time.Millisecond
)

var (
	errLags       = fmt.Errorf("it takes more than %s to replay a commit", maxLag)
	errSilent     = errors.New("it does not answer")
	errNotStandby = errors.New("it is not a standby of the target's present primary")
)

// A Standby is one run of a replica's server. A restart makes a new one, since replay may then be further behind than it was.
type Standby struct {
	// Config connects to this run of this server, and to no other.
	Config *pgconn.Config

	replica *replica
	conn    *pollConn         // belongs to run
	sockets *endpoint.Sockets // the clients' connections
	// progress asks how far the server has replayed, and replayed is its last answer.
	progress *coalescer[position]
	replayed atomic.Pointer[position]
}

// replayedSQL gives timeline 0 once the server is promoted. Without pg_read_all_stats, it gives a new one only after a restartpoint.
const replayedSQL = `
	SELECT coalesce(pg_last_wal_replay_lsn(), '0/0'), CASE WHEN NOT pg_is_in_recovery() THEN 0 ELSE coalesce(
		nullif((pg_stat_get_wal_receiver()).received_tli, 0),
		greatest((pg_control_recovery()).min_recovery_end_timeline, (pg_control_checkpoint()).timeline_id)) END`

func connectReplica(ctx context.Context, target string, config *pgconn.Config) (*pollConn, error) {
	conn, err := connect(ctx, target, config, replayedSQL)
	if err != nil {
		report := sqlerr.From(err)
		return nil, sqlerr.New(report.Code, "a replica of "+report.Message,
			"Check that its server is running with hot_standby on, and that its conninfo is right.")
	}
	return conn, nil
}

// sameRunSQL tells whether a server is still a standby, and is the one that is being polled. A host name may lead to several.
const sameRunSQL = `
	SELECT pg_catalog.to_jsonb(pg_catalog.pg_is_in_recovery()
		AND pg_catalog.timestamptz_eq(pg_catalog.pg_postmaster_start_time(), $1)
		AND EXISTS (SELECT FROM pg_catalog.pg_stat_get_activity($2)))`

// newStandby takes over conn. The caller must run the result.
func newStandby(r *replica, conn *pollConn) *Standby {
	s := &Standby{Config: r.config.Copy(), replica: r, conn: conn, sockets: endpoint.NewSockets(), progress: newCoalescer[position]()}
	s.Config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		return s.sockets.Dial(ctx, r.config.DialFunc, network, address)
	}
	started, pid := conn.Started, query.JSON(conn.PID())
	s.Config.ValidateConnect = func(ctx context.Context, other *pgconn.PgConn) error {
		same, err := query.Value[bool](ctx, other, sameRunSQL, started, pid)
		if err == nil && !same {
			return errNotStandby
		}
		return err
	}
	return s
}

// run polls the server on demand, until ctx or the connection ends.
func (s *Standby) run(ctx context.Context) {
	defer s.conn.close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.progress.serve(ctx, endpoint.Timeout(s.Config), func(ctx context.Context) (position, error) {
		at, err := s.pollReplay(ctx)
		if s.conn.IsClosed() {
			stop()
		}
		return at, err
	})
}

func (s *Standby) pollReplay(ctx context.Context) (position, error) {
	row, err := s.conn.poll(ctx)
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.sockets.Close() // the reads that hang with it are then run by the primary
		}
		return position{}, err
	}
	at := position{history: s.conn.history, LSN: binary.BigEndian.Uint64(row[0])}
	at.Timeline = binary.BigEndian.Uint32(row[1])
	s.replayed.Store(&at)
	return at, nil
}

// ping fails unless the server answers soon.
func (s *Standby) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxSilence, errSilent)
	defer cancel()
	_, err := s.progress.get(ctx)
	return err
}

// awaitReplay waits briefly for the server to replay up to a position.
// Lag is judged only by an answer to a question asked after maxLag, so a busy router does not make a replica seem to lag.
func (s *Standby) awaitReplay(ctx context.Context, want position) error {
	if at := s.replayed.Load(); at != nil && at.history == want.history && at.LSN >= want.LSN {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxSilence, errSilent)
	defer cancel()
	for began := time.Now(); ; {
		waited := time.Since(began)
		switch at, err := s.progress.get(ctx); {
		case err != nil:
			return err
		case at.history != want.history:
			return errNotStandby
		case at.LSN >= want.LSN:
			return nil
		case waited > maxLag:
			return errLags
		}
		time.Sleep(waited / 2)
	}
}

// reaches reports whether awaitReplay succeeds. If not, the replica is passed over until its next check.
func (s *Standby) reaches(ctx context.Context, want position) bool {
	err := s.awaitReplay(ctx, want)
	if err != nil && ctx.Err() == nil {
		s.replica.serving.CompareAndSwap(s, nil)
	}
	return err == nil
}

// CatchUp waits briefly for the standby to have all that the primary has committed by now, and reports whether it does.
func (s *Standby) CatchUp(ctx context.Context) bool {
	now, err := s.replica.primary.samples.get(ctx)
	return err == nil && s.reaches(ctx, now.position)
}

// Refused says that a role could not connect. The replica is passed over for a while: for that role alone if
// the server refused the login, and for all if the server could not be reached.
func (s *Standby) Refused(role string, cause error) {
	r := s.replica
	if _, answered := errors.AsType[*pgconn.PgError](cause); !answered {
		role = anyRole
	}
	if r.refusals.add(role, time.Now()) {
		r.log.Warn().Str("role", role).Str("cause", sqlerr.From(cause).Message).Msg("a client cannot connect to a replica")
	}
}
