package replica

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/query"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A history is one database along one line of WAL. Positions compare only within one.
type history struct {
	System   int64
	Database string
	Timeline uint32
}

type position struct {
	history
	LSN uint64
}

// facts holds what stays the same for as long as a connection lasts.
type facts struct {
	history
	Started               string
	Standby               bool
	PageSize, SegmentSize uint64
}

const factsSQL = `
	SELECT jsonb_build_object('system', system_identifier, 'database', current_database(), 'started', pg_postmaster_start_time(),
		'standby', pg_is_in_recovery(), 'pageSize', wal_block_size, 'segmentSize', bytes_per_wal_segment,
		'timeline', CASE WHEN NOT pg_is_in_recovery() THEN ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint END)
	FROM pg_control_system(), pg_control_init()`

// A line is a housekeeping connection that asks one question over and over.
type line struct {
	*pgconn.PgConn
	facts
}

func connect(ctx context.Context, name string, config *pgconn.Config, question string) (*line, error) {
	conn, err := mapping.Connect(ctx, name, config)
	if err != nil {
		return nil, err
	}
	l := &line{PgConn: conn}
	ctx, cancel := context.WithTimeout(ctx, endpoint.Patience(config))
	defer cancel()
	if l.facts, err = query.Value[facts](ctx, conn, factsSQL); err == nil {
		_, err = conn.Prepare(ctx, "position", question, nil)
	}
	if err != nil {
		l.close()
		return nil, mapping.ErrUnreachable(name, err)
	}
	return l, nil
}

func (l *line) close() {
	if l != nil {
		mapping.Disconnect(l.PgConn)
	}
}

func ask[T any](ctx context.Context, l *line) (answer T, err error) {
	result := l.ExecPrepared(ctx, "position", nil, nil, nil).Read()
	if err = result.Err; err == nil {
		err = json.Unmarshal(result.Rows[0][0], &answer)
	}
	return answer, err
}

// replayedSQL gives no timeline once the server is promoted. Without pg_read_all_stats, it gives a new one only after a restartpoint.
const replayedSQL = `
	SELECT json_build_object('lsn', pg_last_wal_replay_lsn() - '0/0', 'timeline', CASE WHEN pg_is_in_recovery() THEN coalesce(
		nullif((pg_stat_get_wal_receiver()).received_tli, 0),
		greatest((pg_control_recovery()).min_recovery_end_timeline, (pg_control_checkpoint()).timeline_id)) END)`

func connectReplica(ctx context.Context, target string, config *pgconn.Config) (*line, error) {
	l, err := connect(ctx, target, config, replayedSQL)
	if err != nil {
		report := sqlerr.From(err)
		return nil, sqlerr.New(report.Code, "a replica of "+report.Message, "Check that its server is running with hot_standby on, and that its conninfo is right.")
	}
	return l, nil
}

// replayed returns how far a standby has come.
func (l *line) replayed(ctx context.Context) (position, error) {
	at, err := ask[position](ctx, l)
	at.System, at.Database = l.System, l.Database
	return at, err
}

// A sample is what a primary has committed at one moment.
type sample struct {
	// position is past every commit.
	position
	// Prepared holds the routers' prepared transactions. Any of them may have been decided, and seen in another database.
	Prepared []uint32
}

// sampleSQL reads the positions last, so that they are past whatever the rest shows as committed.
const sampleSQL = `
	SELECT json_build_object('transactions', pg_current_snapshot(),
		'prepared', (SELECT json_agg(transaction::text::bigint) FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, 'pgshunt ')),
		'flushed', pg_current_wal_flush_lsn() - '0/0', 'inserted', pg_current_wal_insert_lsn() - '0/0')`

// A sampler takes samples of one target's primary.
type sampler struct {
	target *mapping.Target
	line   *line
	// transactions is the last sample's snapshot, and lsn its position.
	transactions string
	lsn          uint64
}

func (s *sampler) connect(ctx context.Context) (err error) {
	s.transactions = ""
	s.line, err = connect(ctx, s.target.Name, s.target.Config, sampleSQL)
	return err
}

func (s *sampler) sample(ctx context.Context) (sample, error) {
	if s.line == nil || s.line.IsClosed() {
		if err := s.connect(ctx); err != nil {
			return sample{}, err
		}
	}
	now, err := ask[struct {
		Transactions      string
		Prepared          []uint32
		Flushed, Inserted uint64
	}](ctx, s.line)
	if err != nil {
		return sample{}, err
	}
	// A commit may be visible before it is flushed. But what open transactions write may not reach a replica for seconds, and need not.
	if now.Transactions != s.transactions {
		s.transactions, s.lsn = now.Transactions, s.line.endOfRecord(now.Inserted)
	}
	return sample{position{s.line.history, max(s.lsn, now.Flushed)}, now.Prepared}, nil
}

// endOfRecord steps back over a page's header, which the place of the next record is beyond and replay stops before.
func (f *facts) endOfRecord(next uint64) uint64 {
	const pageHeader, segmentHeader = 24, 40
	switch {
	case next%f.SegmentSize == segmentHeader:
		return next - segmentHeader
	case next%f.PageSize == pageHeader:
		return next - pageHeader
	}
	return next
}
