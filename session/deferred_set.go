package session

import (
	"cmp"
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
	if len(sql) > maxDeferredSetSize || !s.mayDeferSet(name, local) {
		return false
	}
	key := setKey{sql: sql, scope: s.current.Scope}
	value, err := s.setOutcomes.get(s.Layout.Defined, key, func() (string, error) { return s.tryAtHome(sql, name) })
	if err != nil {
		return false // home will word the error
	}
	tx, change := &s.tx, map[string]*string{name: &value}
	tx.deferredSets = append(tx.deferredSets, deferredSet{sql: sql, name: name, local: local})
	s.current = s.current.With(change)
	tx.settingsAtCommit = cmp.Or(tx.settingsAtCommit, s.committed)
	if !local {
		tx.settingsAtCommit = tx.settingsAtCommit.With(change)
	}
	return true
}

// mayDeferSet reports whether a setting's new value depends only on the text, and nothing can have changed the old one unseen.
func (s *Session) mayDeferSet(name string, local bool) bool {
	_, defined := s.committed.Get(name)
	predictable := guc.IsPlain(name) || defined && isCustom(name)
	untouched := !s.held.Has(mapping.Home) && s.tx.changedTargets.Empty() && !s.HasSavepoint()
	return predictable && untouched && s.Unicode() && (!local || s.tx.block)
}

// deferredSet is a SET that home has not run.
type deferredSet struct {
	sql, name string
	local     bool
}

// tryAtHome returns the value that a SET gives, and undoes it.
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
		conn.Queue(set.sql)
		if !set.local {
			s.MarkDirty(mapping.Home)
		}
	}
}

// reportDeferredSets tells the client of the reported settings that deferred SETs have changed, or that have changed back.
func (s *Session) reportDeferredSets() {
	for _, set := range s.tx.deferredSets {
		i := slices.IndexFunc(reportedNames[:], func(name string) bool { return strings.EqualFold(name, set.name) })
		if i >= 0 && s.reported[i] != "" {
			s.report(i, s.current.Value(set.name))
		}
	}
}
