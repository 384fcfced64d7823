package executor

import (
	"errors"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// PostgreSQL gives an error the position of its cause in the text. That must be one in the text that the client sent.

// A lostPositionError had a position in a text that the client has not seen.
type lostPositionError struct{ error }

func (e lostPositionError) Unwrap() error { return e.error }

// withoutPosition drops the position of an error in a text that the router wrote.
func withoutPosition(err error) error {
	if report, ok := errors.AsType[*pgconn.PgError](err); ok && report.Position != 0 {
		report.Position = 0
		return lostPositionError{err}
	}
	return err
}

// LostPosition reports whether an error has lost its position, which Locate may find again.
func LostPosition(err error) bool {
	_, misplaced := errors.AsType[lostPositionError](err)
	return misplaced
}

// HadPosition reports whether an error is about a place in a statement's text.
func HadPosition(err error) bool { return LostPosition(err) || sqlerr.From(err).Position != 0 }

// RestorePosition gives an error its position in the client's text, if home finds the same fault there. It must follow Fail.
func (x *Executor) RestorePosition(st *Statement, err error) error {
	if st.inner != nil {
		return ShiftPosition(x.RestorePosition(st.inner, err), st.Text[:st.Inner()])
	}
	_, own := homeCatalog{x.session}.Describe(st.Text, st.Declared)
	if own != nil && sqlerr.From(own).Code == sqlerr.From(err).Code {
		return own
	}
	return err
}

// ShiftPosition makes an error's position count from the start of before, which precedes the text that it is in.
func ShiftPosition(err error, before []byte) error {
	if err == nil || sqlerr.From(err).Position == 0 {
		return err
	}
	shifted := *sqlerr.From(err)
	shifted.Position += int32(utf8.RuneCount(before))
	return &shifted
}
