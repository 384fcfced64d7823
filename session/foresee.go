package session

import (
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// maxDeferredSetSize bounds the text of a SET whose outcome is remembered.
const maxDeferredSetSize = 256

// A setKey is all, besides the definitions at home, that decides the value which a SET gives.
type setKey struct {
	sql   string
	scope guc.Digest
}

// DeferSet gives a SET its effect without bringing home into the transaction, and reports whether it could.
// Applications that choose a tenant by a setting send one in each transaction.
func (s *Session) DeferSet(sql, name string, local bool) bool {
	_, defined := s.committed.Get(name)
	if !guc.IsPlain(name) && (!defined || !isCustom(name)) || len(sql) > maxDeferredSetSize || !s.Unicode() ||
		local && !s.tx.block || s.held.Has(mapping.Home) || s.HasSavepoint() || !s.tx.changed.Empty() {
		return false
	}
	value, err := s.setOutcomes.get(s.Layout.Defined, setKey{sql, s.current.Scope}, func() (string, error) { return s.tryAtHome(sql, name) })
	if err != nil {
		return false // home will word the error
	}
	tx, change := &s.tx, map[string]*string{name: &value}
	if tx.settingsAtCommit == nil {
		tx.settingsAtCommit = s.committed
	}
	if s.current = s.current.With(change); !local {
		tx.settingsAtCommit = tx.settingsAtCommit.With(change)
	}
	tx.deferredSets = append(tx.deferredSets, deferredSet{sql, name, local})
	return true
}

// deferredSet is a SET that home has not run.
type deferredSet struct {
	sql, name string
	local     bool
}

func (s *Session) tryAtHome(sql, name string) (value string, err error) {
	err = s.Consult(func(conn *pool.Conn) error {
		conn.Queue("BEGIN")
		conn.Queue(sql)
		shown, err := conn.Call("SELECT pg_catalog.convert_to(pg_catalog.current_setting($1), 'UTF8')", []byte(name))
		value = string(shown)
		_ = conn.Do(backend.Command("ROLLBACK")) // a connection that this fails on is closed, to the same effect
		return err
	})
	return value, err
}

// replayDeferredSets has home run the SETs after all, when it joins the transaction. They came before any savepoint.
func (s *Session) replayDeferredSets(conn *pool.Conn) {
	for _, set := range s.tx.deferredSets {
		if conn.Queue(set.sql); !set.local {
			s.MarkDirty(mapping.Home)
		}
	}
}

// reportDeferredSets tells the client of the reported settings that foreseen SETs have changed, or that have changed back.
func (s *Session) reportDeferredSets() {
	for _, set := range s.tx.deferredSets {
		if i := slices.IndexFunc(reportedNames[:], func(name string) bool { return strings.EqualFold(name, set.name) }); i >= 0 && s.reported[i] != "" {
			value, _ := s.current.Get(set.name)
			s.report(i, value)
		}
	}
}
