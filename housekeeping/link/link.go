// Package link is a connection to one database on which the router changes or checks the layout and definitions.
//
// Its errors are fit for a client: they name the database, and never end the client's session.
package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Home is the name of the link to home.
const Home = mapping.HomeName

// cancelInterval is how often a cancel request is repeated. One that arrives before its statement is lost.
const cancelInterval = 200 * time.Millisecond

// A Link is a connection with a name. It is not safe for concurrent use.
type Link struct {
	Name string
	Conn *pgconn.PgConn
	// Borrowed is set if the connection must outlive a cancellation, which otherwise closes it.
	Borrowed bool
}

// Close closes a connection that is not Borrowed from a client. Whatever it has not committed is rolled back.
func (l *Link) Close() { housekeeping.Disconnect(l.Conn) }

// String names the database as it reads in a sentence.
func (l *Link) String() string {
	if l.Name == Home {
		return Home
	}
	return fmt.Sprintf("target %q", l.Name)
}

// Where is String with its preposition.
func (l *Link) Where() string {
	if l.Name == Home {
		return "at home"
	}
	return "on " + l.String()
}

// Script runs any number of statements that take no parameters.
func (l *Link) Script(ctx context.Context, sql string) error {
	if sql == "" {
		return nil
	}
	return l.Do(ctx, func(ctx context.Context) error { return query.Script(ctx, l.Conn, sql) })
}

// Exec runs one statement with parameters in text format.
func (l *Link) Exec(ctx context.Context, sql string, args ...string) error {
	return l.Do(ctx, func(ctx context.Context) error { return query.Exec(ctx, l.Conn, sql, args...) })
}

// Value decodes the first column of the first row as JSON. No row, or NULL, gives the zero value.
func Value[T any](ctx context.Context, l *Link, sql string, args ...string) (value T, err error) {
	err = l.Do(ctx, func(ctx context.Context) (err error) {
		value, err = query.Value[T](ctx, l.Conn, sql, args...)
		return err
	})
	return value, err
}

// Values decodes the first column of each row as JSON.
func Values[T any](ctx context.Context, l *Link, sql string) (values []T, err error) {
	err = l.Do(ctx, func(ctx context.Context) (err error) {
		values, err = query.Values[T](ctx, l.Conn, sql)
		return err
	})
	return values, err
}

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

// Do runs statements on Conn, under the context that it passes.
func (l *Link) Do(ctx context.Context, statement func(context.Context) error) error {
	if ctx.Err() != nil {
		return ErrCanceled()
	}
	if !l.Borrowed {
		return l.explain(ctx, statement(ctx))
	}
	ended, canceled := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(canceled)
		l.cancelUntil(context.WithoutCancel(ctx), ended)
	})
	err := statement(context.WithoutCancel(ctx))
	close(ended)
	if !stop() {
		<-canceled // or the request could hit the connection's next statement
	}
	return l.explain(ctx, err)
}

func (l *Link) cancelUntil(ctx context.Context, ended <-chan struct{}) {
	for {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_ = l.Conn.CancelRequest(attempt) // a failure is followed by another attempt
		cancel()
		select {
		case <-ended:
			return
		case <-time.After(cancelInterval):
		}
	}
}

func (l *Link) explain(ctx context.Context, err error) error {
	sqlErr, isSQL := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ErrCanceled()
	case l.Conn.IsClosed():
		return mapping.ErrUnreachable(l.Name, err)
	case !isSQL:
		return fmt.Errorf("%s: %w", l, err)
	}
	// Positions and contexts refer to statements that the client did not write.
	clean := *sqlErr
	mapping.RestoreCode(&clean)
	clean.Position, clean.InternalPosition, clean.InternalQuery = 0, 0, ""
	clean.Where = "making the change on " + l.String()
	if clean.Code == pgerrcode.LockNotAvailable {
		clean.Message = fmt.Sprintf("timed out waiting for a lock on %s", l)
		clean.Hint = "End the transactions that use the tables, or raise lock_timeout, and retry."
	}
	if clean.Hint == "" && l.Name != Home {
		clean.Hint = fmt.Sprintf("This came from %s. Correct it there, and retry.", l)
	}
	return &clean
}

// ErrCanceled is the error of a statement that the client has canceled.
func ErrCanceled() error {
	return sqlerr.New(pgerrcode.QueryCanceled, "canceling statement due to user request", "")
}

// Configure sets all that the router's SQL and the text of values depend on: for the transaction if the link is Borrowed,
// and otherwise for the session. It uses no parameters, which a replication connection would refuse.
func Configure(ctx context.Context, l *Link, lockTimeout time.Duration) error {
	return l.Script(ctx, fmt.Sprintf(`
		SELECT set_config(name, value, %t) FROM (
			SELECT * FROM shunt.portable_settings()
			UNION ALL VALUES
				('client_encoding', 'UTF8'), ('client_min_messages', 'warning'), ('row_security', 'off'), ('jit', 'off'),
				('array_nulls', 'on'), ('xmloption', 'content'), ('check_function_bodies', 'off'),
				('statement_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
				('lock_timeout', '%d'),
				('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'))) s
		WHERE current_setting(name, true) IS NOT NULL`, l.Borrowed, lockTimeout.Milliseconds()))
}

// Dial opens a link under a housekeeping login. params are added to its start-up message.
func Dial(ctx context.Context, name string, config *pgconn.Config, params map[string]string) (*Link, error) {
	config = config.Copy()
	maps.Copy(config.RuntimeParams, params)
	conn, err := housekeeping.Connect(ctx, name, config)
	if ctx.Err() != nil && err != nil {
		return nil, ErrCanceled()
	} else if err != nil {
		return nil, err
	}
	return &Link{Name: name, Conn: conn}, nil
}

// Sleep waits, unless the client cancels first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ErrCanceled()
	}
}

// A Warn passes a warning on to the client, or to the log where there is none.
type Warn func(*pgconn.PgError)

// Say gives a warning. The hint may be empty.
func (w Warn) Say(message, hint string) { w(sqlerr.Warning(pgerrcode.Warning, message, hint)) }

// InOrder runs steps until one fails.
func InOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
