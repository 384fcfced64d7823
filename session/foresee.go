package session

import (
	"slices"
	"strings"
	"sync"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// maxOutcomes bounds the SET statements whose outcomes a router remembers, and maxForeseenSize their length.
const maxOutcomes, maxForeseenSize = 1 << 16, 256

// outcomes remembers the value that home gave a setting for the text of a SET. It is safe for concurrent use.
type outcomes struct {
	mu     sync.RWMutex
	values map[setKey]string
}

type setKey struct {
	sql        string
	scope      pool.Scope
	generation uint64
}

func (o *outcomes) get(key setKey) (value string, known bool) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	value, known = o.values[key]
	return value, known
}

func (o *outcomes) put(key setKey, value string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.values)%maxOutcomes == 0 {
		o.values = map[setKey]string{}
	}
	o.values[key] = value
}

// Foresee gives a SET its effect without bringing home into the transaction, and reports whether it could.
// Applications that choose a tenant by a setting send one in each transaction.
func (s *Session) Foresee(sql, name string, local bool) bool {
	_, defined := s.committed.Get(name)
	if !pool.Plain(name) && (!defined || !isCustom(name)) || len(sql) > maxForeseenSize || !s.Unicode() ||
		local && !s.tx.block || s.held.Has(mapping.Home) || s.HasSavepoint() || !s.tx.changed.Empty() {
		return false
	}
	key := setKey{sql, s.current.Scope, s.Layout.Generation}
	value, known := s.outcomes.get(key)
	if !known {
		var err error
		if value, err = s.tryAtHome(sql, name); err != nil {
			return false // home will word the error
		}
		s.outcomes.put(key, value)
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
