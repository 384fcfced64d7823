package backend

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
)

// Borrow hands an idle connection to code that speaks pgconn, until it is given back.
func (c *Conn) Borrow() (conn *pgconn.PgConn, giveBack func(), err error) {
	if err := c.sendQueued(); err != nil {
		return nil, nil, err
	}
	conn, err = pgconn.Construct(c.raw)
	c.borrowed.Store(err == nil)
	return conn, func() {
		c.borrowed.Store(false)
		err := conn.SyncConn(context.Background())
		if err == nil {
			var back *pgconn.HijackedConn
			if back, err = conn.Hijack(); err == nil {
				c.raw.TxStatus, c.raw.ParameterStatuses = back.TxStatus, back.ParameterStatuses
			}
		}
		if err != nil {
			_ = c.fail(err) // the borrower has said whether that mattered
		}
	}, err
}

// Borrowed reports whether a borrower has the connection, and so may be waiting on it. Any goroutine may ask.
func (c *Conn) Borrowed() bool { return c.borrowed.Load() }

// WithPgConn is Borrow for the length of a call.
func (c *Conn) WithPgConn(use func(*pgconn.PgConn) error) error {
	conn, giveBack, err := c.Borrow()
	if err != nil {
		return err
	}
	defer giveBack()
	return use(conn)
}
