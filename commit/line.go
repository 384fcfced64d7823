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

// A housekeepingConn is a housekeeping connection that one user keeps to itself. It opens on first use, and any error closes it.
type housekeepingConn struct {
	name   string
	config *pgconn.Config
	conn   *pgconn.PgConn
	used   bool // since the last closeIfUnused
}

// use runs work, and again on a new connection if the old one turns out to have ended outside a transaction.
func (l *housekeepingConn) use(ctx context.Context, timeout time.Duration, work func(context.Context, *pgconn.PgConn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if l.used = true; l.conn != nil {
		repeatable := !l.inTransaction()
		if err := l.try(ctx, work); err == nil || !repeatable || ctx.Err() != nil {
			return err
		}
	}
	if l.conn, err = housekeeping.Connect(ctx, l.name, l.config); err != nil {
		return err
	}
	return l.try(ctx, work)
}

func (l *housekeepingConn) try(ctx context.Context, work func(context.Context, *pgconn.PgConn) error) error {
	err := work(ctx, l.conn)
	if err == nil {
		return nil
	}
	if l.conn.IsClosed() {
		err = mapping.ErrUnreachable(l.name, err)
	}
	l.close()
	return err
}

func (l *housekeepingConn) inTransaction() bool { return l.conn != nil && l.conn.TxStatus() != 'I' }

func (l *housekeepingConn) closeIfUnused() {
	if !l.used {
		l.close()
	}
	l.used = false
}

func (l *housekeepingConn) close() {
	housekeeping.Disconnect(l.conn)
	l.conn = nil
}
