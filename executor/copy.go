package executor

import (
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
)

// copy relays a COPY. It takes no parameters, and only as a simple query does it end with exactly one ReadyForQuery.
func (e *execution) copy(c *compiler.Copy) (Rows, error) {
	return e.verbatim(e.choose(c.Choice, mapping.Set{}), true)
}
