package session

import (
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
)

// PrintAs queues the session's settings for a target, but takes those that decide how values are written from printing.
func (s *Session) PrintAs(db mapping.Database, printing *guc.Settings) error {
	defer func(current *guc.Settings) { s.current = current }(s.current)
	s.current = s.current.PrintingAs(printing)
	_, err := s.Conn(db)
	return err
}
