package mapping

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/mapping/query"
)

const (
	homeName     = "home"
	closeTimeout = time.Second
)

// housekeepingSettings override the role's and the database's defaults, which a database's owner can set.
// On any other search path, a user's function could stand in for a built-in one, and run under the router's login.
const housekeepingSettings = `
	SET client_encoding = 'UTF8';
	SET search_path = pg_catalog, pg_temp;
	SET standard_conforming_strings = on;
	SET default_transaction_read_only = off;
	SET idle_in_transaction_session_timeout = 0;
	SET default_transaction_isolation = 'read committed';
	SET statement_timeout = 0;
	SET idle_session_timeout = 0`

// Connect opens a housekeeping connection to the database with this name.
func Connect(ctx context.Context, name string, config *pgconn.Config) (*pgconn.PgConn, error) {
	config = config.Copy()
	config.ConnectTimeout = endpoint.Timeout(config)
	endpoint.AvoidStandbys(config)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "pgshunt housekeeping"
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return query.Script(ctx, conn, housekeepingSettings)
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, ErrUnreachable(name, err)
	}
	return conn, nil
}

// parseStored reads a conninfo that another router has accepted. It may name a file that this machine
// lacks; then the target counts as down here, and the rest of the layout still serves.
func parseStored(conninfo string, template *pgconn.Config) *pgconn.Config {
	config, cause := pgconn.ParseConfig(conninfo)
	if cause != nil {
		config = template.Copy() // pgconn takes only a Config that it has made
		config.Host, config.Password, config.Fallbacks = "invalid", "", nil
		config.LookupFunc = func(context.Context, string) ([]string, error) { return nil, cause }
	}
	return config
}

// Disconnect closes conn, if there is one, without waiting long for a server that hangs.
func Disconnect(conn *pgconn.PgConn) {
	if conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
}

// A lender has one housekeeping connection, opened on first use, for one borrower at a time.
type lender struct {
	name   string
	config *pgconn.Config
	closed context.Context     // ends when the lender must keep no connection
	shelf  chan *pgconn.PgConn // empty while the connection is out; nil stands for none
}

func newLender(closed context.Context, name string, config *pgconn.Config) *lender {
	l := &lender{name: name, config: config, closed: closed, shelf: make(chan *pgconn.PgConn, 1)}
	l.shelf <- nil
	return l
}

func (l *lender) lend(ctx context.Context, f func(*pgconn.PgConn) error) (err error) {
	var conn *pgconn.PgConn
	select {
	case conn = <-l.shelf:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		if conn != nil && (conn.TxStatus() != 'I' || conn.IsBusy()) {
			Disconnect(conn)
			conn = nil
		}
		l.shelf <- conn
		if l.closed.Err() != nil {
			l.close()
		}
	}()
	if conn == nil || !answers(ctx, conn) {
		Disconnect(conn)
		if conn, err = Connect(ctx, l.name, l.config); err != nil {
			return err
		}
	}
	return f(conn)
}

// close closes the connection unless it is out, in which case lend does.
func (l *lender) close() {
	select {
	case conn := <-l.shelf:
		Disconnect(conn)
		l.shelf <- nil
	default:
	}
}

func answers(ctx context.Context, conn *pgconn.PgConn) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return conn.Ping(ctx) == nil
}
