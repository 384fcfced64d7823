package server

import (
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/charset"
)

// decode returns a client's SQL or name in UTF-8.
func (c *client) decode(text []byte) []byte {
	if charset.ASCII(text) {
		return text
	}
	return c.session.Charset().Decode(text)
}

// encodeReport converts one of the router's own errors to the client's encoding.
// A database's error, known by its Routine, is in that encoding already.
func (c *client) encodeReport(report *pgconn.PgError) *pgconn.PgError {
	cs := c.session.Charset()
	if cs == nil || report.Routine != "" {
		return report
	}
	encoded := *report
	encoded.Message, encoded.Detail, encoded.Hint = cs.Lossy(report.Message), cs.Lossy(report.Detail), cs.Lossy(report.Hint)
	return &encoded
}
