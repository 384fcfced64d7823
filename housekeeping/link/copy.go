package link

import (
	"context"
	"io"
)

// CopyFrom runs a COPY FROM STDIN.
func (l *Link) CopyFrom(ctx context.Context, sql string, rows io.Reader) error {
	return l.Do(ctx, func(ctx context.Context) error {
		_, err := l.Conn.CopyFrom(ctx, rows, sql)
		return err
	})
}

// CopyTo runs a COPY TO STDOUT, and calls each with every row until it fails. A row is valid only during the call.
func (l *Link) CopyTo(ctx context.Context, sql string, each func(row []byte) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	rows := &rowWriter{each: each, stop: stop}
	err := l.Do(ctx, func(ctx context.Context) error {
		_, err := l.Conn.CopyTo(ctx, rows, sql)
		return err
	})
	if rows.err != nil {
		return rows.err
	}
	return err
}

// rowWriter never fails, since pgconn would close the connection. PostgreSQL sends each row as one message.
type rowWriter struct {
	each func(row []byte) error
	stop context.CancelFunc
	err  error
}

func (w *rowWriter) Write(row []byte) (int, error) {
	if w.err == nil {
		if w.err = w.each(row); w.err != nil {
			w.stop()
		}
	}
	return len(row), nil
}
