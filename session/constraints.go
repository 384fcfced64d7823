package session

import (
	"fmt"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

// SetConstraints runs SET CONSTRAINTS for named constraints, in a block. Home has them all,
// so it judges the statement and resolves the names. Each target then sets those that it has.
func (s *Session) SetConstraints(sql string, names []mapping.Name, deferred bool) error {
	if err := s.TakeSnapshots(); err != nil {
		return err
	}
	home, err := s.Conn(mapping.Home)
	if err == nil {
		err = home.Do(backend.Command(sql))
	}
	if err != nil {
		return err
	}
	resolved, err := home.Call("SELECT shunt.resolve_constraints($1, pg_catalog.current_schemas(true))", backend.JSON(names))
	if err != nil {
		return err
	}
	constraints := quote.Literal(fmt.Sprintf(`\x%x`, resolved))
	return s.runEverywhere(journalEntry{sql: fmt.Sprintf("SELECT shunt.set_constraints(%s, %t)", constraints, deferred)})
}
