package session

import (
	"fmt"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// learnTemporarySchema is called when home's state has been read, so that another connection can find the session's temporary relations.
func (s *Session) learnTemporarySchema() (err error) {
	switch {
	case !s.temporary:
		s.temporarySchema = nil
	case s.temporarySchema == nil:
		s.temporarySchema, err = s.links[mapping.Home].conn.Call("SELECT pg_catalog.pg_my_temp_schema()")
	}
	return err
}

// ambiguousTemporaryQuery finds a temporary relation with one of some names that is a view, or that may hide another relation.
const ambiguousTemporaryQuery = `
	SELECT pg_catalog.convert_to(t.relname, 'UTF8')
	FROM pg_catalog.json_array_elements_text(pg_catalog.convert_from($2, 'UTF8')::pg_catalog.json) name,
		pg_catalog.parse_ident(name) parts, pg_catalog.pg_class t
	WHERE t.relnamespace = $1 AND t.relname = parts[pg_catalog.cardinality(parts)]::pg_catalog.name
		AND (t.relkind = 'v' OR pg_catalog.to_regclass(name) IS NOT NULL AND pg_catalog.cardinality(parts) = 1)`

// requireUnambiguousNames fails if one of some names may mean a temporary view, or a temporary relation that hides another.
// The names are resolved on a spare connection, which does not see those.
func (s *Session) requireUnambiguousNames(names []string) error {
	if !s.temporary || !s.tx.enlisted.Has(mapping.Home) || len(s.Layout.Relations) == 0 {
		return nil
	}
	return s.Consult(func(conn *pool.Conn) error {
		name, err := conn.Call(ambiguousTemporaryQuery, s.temporarySchema, backend.JSON(names))
		if err != nil || name == nil {
			return err
		}
		return sqlerr.Unsupported(
			fmt.Sprintf("the router cannot tell what temporary relation %q stands for without taking the transaction's snapshot", name),
			"Name it in the transaction's first LOCK, before any SET.")
	})
}
