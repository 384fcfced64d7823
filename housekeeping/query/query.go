// Package query runs the router's own housekeeping statements, whose results PostgreSQL writes as JSON.
package query

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5/pgconn"
)

// Script runs any number of statements that take no parameters.
func Script(ctx context.Context, conn *pgconn.PgConn, sql string) error {
	return conn.Exec(ctx, sql).Close()
}

// Exec runs one statement with parameters in text format.
func Exec(ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) error {
	return run(ctx, conn, sql, args).Err
}

// Value decodes the first column of the first row as JSON. No row, or NULL, gives the zero value.
func Value[T any](ctx context.Context, conn *pgconn.PgConn, sql string, args ...string) (T, error) {
	var value T
	result := run(ctx, conn, sql, args)
	if result.Err != nil || len(result.Rows) == 0 || result.Rows[0][0] == nil {
		return value, result.Err
	}
	err := json.Unmarshal(result.Rows[0][0], &value)
	return value, err
}

// Values decodes the first column of each row as JSON.
func Values[T any](ctx context.Context, conn *pgconn.PgConn, sql string) ([]T, error) {
	result := run(ctx, conn, sql, nil)
	var values []T
	for _, row := range result.Rows {
		var value T
		if err := json.Unmarshal(row[0], &value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, result.Err
}

// JSON writes plain data as a parameter.
func JSON[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic("query: not plain data: " + err.Error())
	}
	return string(text)
}

func run(ctx context.Context, conn *pgconn.PgConn, sql string, args []string) *pgconn.Result {
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = []byte(arg)
	}
	return conn.ExecParams(ctx, sql, params, nil, nil, nil).Read()
}
