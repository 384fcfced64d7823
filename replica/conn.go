package replica

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
)

// A history is one database along one timeline of one server's WAL.
type history struct {
	endpoint.History
	Database string
}

// A position is a place in WAL. Two can be compared only if they have the same history.
type position struct {
	history
	LSN uint64
}

// serverInfo holds what stays the same for as long as a connection lasts.
type serverInfo struct {
	history               // a standby has no timeline here, since it may change
	DatabaseOID, Started  string
	Standby               bool
	PageSize, SegmentSize uint64
}

const serverInfoSQL = `
	SELECT jsonb_build_object('system', system_identifier, 'timeline', ` + endpoint.TimelineSQL + `,
		'database', current_database(), 'databaseOID', (SELECT oid FROM pg_database WHERE datname = current_database()),
		'started', pg_postmaster_start_time(), 'standby', pg_is_in_recovery(),
		'pageSize', wal_block_size, 'segmentSize', bytes_per_wal_segment)
	FROM pg_control_system(), pg_control_init()`

// A pollConn is a housekeeping connection that runs one prepared query over and over.
type pollConn struct {
	*pgconn.PgConn
	serverInfo
}

const statementName = "position"

func connect(ctx context.Context, target string, config *pgconn.Config, sql string) (*pollConn, error) {
	conn, err := housekeeping.Connect(ctx, target, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, endpoint.Timeout(config))
	defer cancel()
	info, err := query.Value[serverInfo](ctx, conn, serverInfoSQL)
	if err == nil {
		_, err = conn.Prepare(ctx, statementName, sql, nil)
	}
	if err != nil {
		housekeeping.Disconnect(conn)
		return nil, mapping.ErrUnreachable(target, err)
	}
	return &pollConn{conn, info}, nil
}

// close does nothing to a nil connection.
func (c *pollConn) close() {
	if c != nil {
		housekeeping.Disconnect(c.PgConn)
	}
}

// poll runs the prepared query, and returns its one row in binary format.
func (c *pollConn) poll(ctx context.Context, params ...[]byte) ([][]byte, error) {
	result := c.ExecPrepared(ctx, statementName, params, nil, []int16{pgtype.BinaryFormatCode}).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	return result.Rows[0], nil
}

// endOfRecord returns where the last record ends, given where the next will begin. The two differ by a header
// if the last record filled its page. Replay stops at the first, so it would never reach the second.
func (i *serverInfo) endOfRecord(next uint64) uint64 {
	const pageHeader, segmentHeader = 24, 40
	switch {
	case next%i.SegmentSize == segmentHeader:
		return next - segmentHeader
	case next%i.PageSize == pageHeader:
		return next - pageHeader
	}
	return next
}
