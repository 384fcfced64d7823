package commit

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/mapping"
)

// housekeepingIdle is how long a housekeeping connection stays open, at least, without work.
const housekeepingIdle = 15 * time.Second

// A housekeepingConn is a connection with the router's own login, for one goroutine at a time.
// It opens on first use, and any error closes it.
type housekeepingConn struct {
	name   string
	config *pgconn.Config
	conn   *pgconn.PgConn
	used   bool // since the last closeIfUnused
}

type connWork func(context.Context, *pgconn.PgConn) error

// use runs work, and again on a new connection if the old one turns out to have ended outside a transaction.
func (h *housekeepingConn) use(ctx context.Context, timeout time.Duration, work connWork) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	h.used = true
	if h.conn != nil {
		repeatable := !h.inTransaction()
		if err := h.try(ctx, work); err == nil || !repeatable || ctx.Err() != nil {
			return err
		}
	}
	if h.conn, err = housekeeping.Connect(ctx, h.name, h.config); err != nil {
		return err
	}
	return h.try(ctx, work)
}

func (h *housekeepingConn) try(ctx context.Context, work connWork) error {
	err := work(ctx, h.conn)
	if err == nil {
		return nil
	}
	if h.conn.IsClosed() {
		err = mapping.ErrUnreachable(h.name, err)
	}
	h.close()
	return err
}

func (h *housekeepingConn) inTransaction() bool { return h.conn != nil && h.conn.TxStatus() != 'I' }

func (h *housekeepingConn) closeIfUnused() {
	if !h.used {
		h.close()
	}
	h.used = false
}

func (h *housekeepingConn) close() {
	housekeeping.Disconnect(h.conn)
	h.conn = nil
}
