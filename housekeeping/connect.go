// Package housekeeping opens the connections on which the router does its own work, under its own login.
//
// They never run a client's statement, and no setting of the role or the database changes what their SQL means.
package housekeeping

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

const closeTimeout = time.Second

// fixedSettings override the role's and the database's defaults, which a database's owner can set.
// On any other search path, a user's function could stand in for a built-in one, and run under the router's login.
const fixedSettings = `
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
		return query.Script(ctx, conn, fixedSettings)
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, mapping.ErrUnreachable(name, err)
	}
	return conn, nil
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

// ParseConninfo reads a conninfo that a user has given for a server, such as "target t1". An empty one is refused.
func ParseConninfo(server, conninfo string) (*pgconn.Config, error) {
	config, err := endpoint.Parse(conninfo)
	if err != nil || conninfo == "" {
		return nil, sqlerr.New(pgerrcode.InvalidParameterValue, "the conninfo of "+server+" is not valid",
			"Give a libpq URL or a key=value string. Any file that it names must be readable by the router.")
	}
	return config, nil
}
