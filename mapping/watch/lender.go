package watch

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
)

// A lender has one housekeeping connection, opened on first use, for one borrower at a time.
type lender struct {
	name   string
	config *pgconn.Config
	closed context.Context     // ends when the lender must keep no connection
	idle   chan *pgconn.PgConn // empty while the connection is out; nil stands for none
}

func newLender(closed context.Context, name string, config *pgconn.Config) *lender {
	l := &lender{name: name, config: config, closed: closed, idle: make(chan *pgconn.PgConn, 1)}
	l.idle <- nil
	return l
}

func (l *lender) lend(ctx context.Context, f func(*pgconn.PgConn) error) (err error) {
	var conn *pgconn.PgConn
	select {
	case conn = <-l.idle:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		if conn != nil && (conn.TxStatus() != 'I' || conn.IsBusy()) {
			housekeeping.Disconnect(conn)
			conn = nil
		}
		l.idle <- conn
		if l.closed.Err() != nil {
			l.close()
		}
	}()
	if conn == nil || !answers(ctx, conn) {
		housekeeping.Disconnect(conn)
		if conn, err = housekeeping.Connect(ctx, l.name, l.config); err != nil {
			return err
		}
	}
	return f(conn)
}

// close closes the connection unless it is out, in which case lend does.
func (l *lender) close() {
	select {
	case conn := <-l.idle:
		housekeeping.Disconnect(conn)
		l.idle <- nil
	default:
	}
}

func answers(ctx context.Context, conn *pgconn.PgConn) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return conn.Ping(ctx) == nil
}
