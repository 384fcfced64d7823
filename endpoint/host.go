package endpoint

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A History is one timeline of one server's WAL. Servers that have the same one hold the same data at the same position.
type History struct {
	System   int64
	Timeline uint32
}

// succeeds reports whether h comes of a later promotion than other.
func (h History) succeeds(other History) bool {
	return h.System == other.System && h.Timeline > other.Timeline
}

// A host is one of those in a connection string.
type host struct {
	config *pgconn.Config // leads to no other
	conn   *pgconn.PgConn // belongs to its watching goroutine

	// What its last probe found, under the endpoint's mutex.
	probed  bool
	history History
	err     error
}

func (h *host) isPrimary() bool { return h.probed && h.err == nil }

// hostsOf splits a config. Its fallbacks also repeat a host for each way to use TLS.
func hostsOf(config *pgconn.Config) (hosts []*host) {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	for _, way := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		sameServer := func(h *host) bool { return h.config.Host == way.Host && h.config.Port == way.Port }
		if i := slices.IndexFunc(hosts, sameServer); i >= 0 {
			hosts[i].config.Fallbacks = append(hosts[i].config.Fallbacks, way)
			continue
		}
		own := config.Copy()
		own.Host, own.Port, own.TLSConfig, own.Fallbacks = way.Host, way.Port, way.TLSConfig, nil
		own.RuntimeParams["application_name"] = "pgshunt probe"
		hosts = append(hosts, &host{config: own})
	}
	return hosts
}

func (h *host) String() string {
	_, address := pgconn.NetworkAddress(h.config.Host, h.config.Port)
	return address
}

var errSilent = errors.New("it does not answer")

// probe returns the history of which the host is the primary.
func (h *host) probe(ctx context.Context, timeout time.Duration) (history History, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reused := h.conn != nil
	history, err = h.readHistory(ctx)
	if reused && h.conn == nil && ctx.Err() == nil { // perhaps only the connection was lost
		history, err = h.readHistory(ctx)
	}
	if err != nil && (ctx.Err() != nil || pgconn.Timeout(err)) {
		err = errSilent
	}
	return history, err
}

// TimelineSQL is an expression for a primary's timeline. It is NULL on a standby.
const TimelineSQL = `CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN
	pg_catalog.concat('x', pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8))::bit(32)::bigint END`

const historySQL = `SELECT system_identifier, ` + TimelineSQL + ` FROM pg_catalog.pg_control_system()`

func (h *host) readHistory(ctx context.Context) (History, error) {
	if h.conn == nil {
		var err error
		if h.conn, err = pgconn.ConnectConfig(ctx, h.config); err != nil {
			return History{}, err
		}
	}
	result := h.conn.ExecParams(ctx, historySQL, nil, nil, nil, nil).Read()
	switch {
	case result.Err != nil:
		h.disconnect()
		return History{}, result.Err
	case result.Rows[0][1] == nil:
		return History{}, pgconn.ErrStandbyConnection
	}
	system, systemErr := strconv.ParseInt(string(result.Rows[0][0]), 10, 64)
	timeline, timelineErr := strconv.ParseUint(string(result.Rows[0][1]), 10, 32)
	return History{system, uint32(timeline)}, errors.Join(systemErr, timelineErr)
}

func (h *host) disconnect() {
	if h.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeInterval)
	defer cancel()
	_ = h.conn.Close(ctx) // the socket is closed either way
	h.conn = nil
}
