package mapping

import (
	"regexp"

	"github.com/jackc/pgx/v5/pgconn"
)

// ownFrames matches a context from one of the functions that raise the shunt schema's errors, up to the outermost of its functions.
var ownFrames = regexp.MustCompile(`\APL/pgSQL function shunt\.(?:fail|guard)\([^\n]*(?s:.*\nPL/pgSQL function shunt\.[^\n]*)?\n?`)

// TrimContext removes the shunt schema's own functions from the context of an error that they raised on purpose.
// psql would print them below the hint. The user's functions stay.
func TrimContext(report *pgconn.PgError) {
	report.Where = report.Where[len(ownFrames.FindString(report.Where)):]
}
