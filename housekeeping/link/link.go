// Package link is a connection to one database on which the router changes or checks the layout and definitions.
//
// Its errors are fit for a client: they name the database, and never end the client's session.
package link

import (
	"context"
	"errors"
	"fmt"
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

// Do runs statements on Conn, under the context that it passes.
func (l *Link) Do(ctx context.Context, statement func(context.Context) error) error {
	if ctx.Err() != nil {
		return sqlerr.Canceled()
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

// explain turns the error of a statement into one for the client.
func (l *Link) explain(ctx context.Context, err error) error {
	sqlErr, isSQL := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return sqlerr.Canceled()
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
