package session

import (
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// maxForeseenSize bounds the text of a SET whose outcome is remembered.
const maxForeseenSize = 256

// A setKey is all that decides the value which a SET gives.
type setKey struct {
	sql        string
	scope      pool.Scope
	generation uint64
}

// Foresee gives a SET its effect without bringing home into the transaction, and reports whether it could.
// Applications that choose a tenant by a setting send one in each transaction.
func (s *Session) Foresee(sql, name string, local bool) bool {
	_, defined := s.committed.Get(name)
	if !pool.Plain(name) && (!defined || !isCustom(name)) || len(sql) > maxForeseenSize || !s.Unicode() ||
		local && !s.tx.block || s.held.Has(mapping.Home) || s.HasSavepoint() || !s.tx.changed.Empty() {
		return false
	}
	value, err := s.outcomes.get(setKey{sql, s.current.Scope, s.Layout.Generation}, func() (string, error) { return s.tryAtHome(sql, name) })
	if err != nil {
		return false // home will word the error
	}
	tx, change := &s.tx, map[string]*string{name: &value}
	if tx.lasting == nil {
		tx.lasting = s.committed
	}
	if s.current = s.current.With(change); !local {
		tx.lasting = tx.lasting.With(change)
	}
	tx.foreseen = append(tx.foreseen, foreseen{sql, name, local})
	return true
}

// foreseen is a SET that home has not run.
type foreseen struct {
	sql, name string
	local     bool
}

func (s *Session) tryAtHome(sql, name string) (value string, err error) {
	err = s.Consult(func(conn *pool.Conn) error {
		conn.Queue("BEGIN")
		conn.Queue(sql)
		shown, err := conn.Call("SELECT pg_catalog.convert_to(pg_catalog.current_setting($1), 'UTF8')", []byte(name))
		value = string(shown)
		_ = conn.Do(pool.Command("ROLLBACK")) // a connection that this fails on is closed, to the same effect
		return err
	})
	return value, err
}

// replayForeseen has home run the SETs after all, when it joins the transaction. They came before any savepoint.
func (s *Session) replayForeseen(conn *pool.Conn) {
	for _, set := range s.tx.foreseen {
		if conn.Queue(set.sql); !set.local {
			s.Touch(mapping.Home)
		}
	}
}

// reportForeseen tells the client of the reported settings that foreseen SETs have changed, or that have changed back.
func (s *Session) reportForeseen() {
	for _, set := range s.tx.foreseen {
		if i := slices.IndexFunc(reportedNames[:], func(name string) bool { return strings.EqualFold(name, set.name) }); i >= 0 && s.reported[i] != "" {
			value, _ := s.current.Get(set.name)
			s.report(i, value)
		}
	}
}
