package link

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Dial opens a link under a housekeeping login. params are added to its start-up message.
func Dial(ctx context.Context, name string, config *pgconn.Config, params map[string]string) (*Link, error) {
	config = config.Copy()
	maps.Copy(config.RuntimeParams, params)
	conn, err := housekeeping.Connect(ctx, name, config)
	if ctx.Err() != nil && err != nil {
		return nil, sqlerr.Canceled()
	} else if err != nil {
		return nil, err
	}
	return &Link{Name: name, Conn: conn}, nil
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
