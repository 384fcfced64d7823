// Package sqlerr makes the errors that clients see. Each has a SQLSTATE, a cause and a way out.
package sqlerr

import (
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// New returns an ERROR whose message gives the cause and whose hint gives the way out.
func New(code, message, hint string) *pgconn.PgError {
	return &pgconn.PgError{Severity: "ERROR", SeverityUnlocalized: "ERROR", Code: code, Message: message, Hint: hint}
}

// Warning is New for a WARNING.
func Warning(code, message, hint string) *pgconn.PgError {
	return &pgconn.PgError{Severity: "WARNING", SeverityUnlocalized: "WARNING", Code: code, Message: message, Hint: hint}
}

// Unsupported refuses what one PostgreSQL would run and the router cannot.
func Unsupported(message, hint string) *pgconn.PgError {
	return New(pgerrcode.FeatureNotSupported, message, hint)
}

// Canceled is the error of a statement that the client has canceled, in PostgreSQL's words.
func Canceled() *pgconn.PgError {
	return New(pgerrcode.QueryCanceled, "canceling statement due to user request", "")
}

// From returns the SQL error in err's chain, or an internal error that carries err's text.
func From(err error) *pgconn.PgError {
	if sqlErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return sqlErr
	}
	return New(pgerrcode.InternalError, err.Error(), "")
}

// Fatal returns a copy of err that ends the session.
func Fatal(err error) *pgconn.PgError {
	fatal := *From(err)
	fatal.Severity, fatal.SeverityUnlocalized = "FATAL", "FATAL"
	return &fatal
}
