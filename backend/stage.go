package backend

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// A Stage is how far a server had got with a request when it failed.
type Stage uint8

// The stages.
const (
	// Unknown is that of the router's own errors, and of a simple query that has not described its rows.
	Unknown Stage = iota
	// Binding covers reading the text and the parameters, and planning.
	Binding
	// Running is all that follows.
	Running
)

type stagedError struct {
	*pgconn.PgError
	stage Stage
}

func (e stagedError) Unwrap() error { return e.PgError }

// StageOf returns the stage at which a server gave an error.
func StageOf(err error) Stage {
	staged, _ := errors.AsType[stagedError](err)
	return staged.stage
}

// staged gives an error of the outstanding request its stage.
func (c *Conn) staged(report *pgconn.PgError) error {
	switch {
	case c.running:
		return stagedError{report, Running}
	case c.simple || c.queued > 0:
		return report
	}
	return stagedError{report, Binding}
}
