package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const defaultTimeout = 5 * time.Second

// Parse reads a connection string. Its error does not quote the string, where pgconn can miss a password.
func Parse(conninfo string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(conninfo)
	if invalid, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		invalid.ConnString = "..."
	}
	return config, err
}

// Timeout returns how long a server may be silent: its connect_timeout, or a default.
func Timeout(config *pgconn.Config) time.Duration {
	return cmp.Or(config.ConnectTimeout, defaultTimeout)
}

func refuseStandby(_ context.Context, conn *pgconn.PgConn) error {
	if conn.ParameterStatus("in_hot_standby") == "on" {
		return pgconn.ErrStandbyConnection
	}
	return nil
}

// SeveralHosts reports whether a config names more than one server.
func SeveralHosts(config *pgconn.Config) bool { return len(hostsOf(config)) > 1 }

// AvoidStandbys makes a config that is not attached pass over standbys, unless it has no other host or a rule of its own.
func AvoidStandbys(config *pgconn.Config) {
	if config.ValidateConnect == nil && SeveralHosts(config) {
		config.ValidateConnect = refuseStandby
	}
}

// Database returns the name of a config's database, which is the user's unless it names another.
func Database(config *pgconn.Config) string { return cmp.Or(config.Database, config.User) }

// Address returns where a config leads, as a conninfo without its secrets.
func Address(config *pgconn.Config) string {
	var names, ports []string
	for _, h := range hostsOf(config) {
		names, ports = append(names, h.config.Host), append(ports, strconv.Itoa(int(h.config.Port)))
	}
	return fmt.Sprintf("host=%s port=%s dbname=%s user=%s",
		strings.Join(names, ","), strings.Join(ports, ","), Database(config), config.User)
}
