package session

import (
	"maps"
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
)

// yieldingRounds is how often LockTogether releases its locks and starts over, before it waits for each in turn.
// Steady traffic across databases could otherwise starve it.
const yieldingRounds = 50

// LockTogether takes locks in several databases of a block. It waits long for one only while it holds none in the others.
// Otherwise the transaction that it waits for might come to need those, a deadlock that one PostgreSQL would not have.
func (s *Session) LockTogether(locks map[mapping.Database][]ddl.Lock) error {
	if len(locks) < 2 {
		return nil
	}
	order := slices.Sorted(maps.Keys(locks))
	dbs := mapping.SetOf(order...)
	for _, db := range order {
		if _, err := s.Conn(db); err != nil {
			return err
		}
	}
	if err := s.broadcast(dbs, "SAVEPOINT pgshunt"); err != nil {
		return err
	}
	for next, round := 0, 0; next < len(order); {
		db := order[next]
		taken, err := s.lockTables(db, locks[db], next == 0 || round == yieldingRounds)
		if err != nil {
			return err
		}
		if taken {
			next++
			continue
		}
		if err := s.broadcast(dbs, "ROLLBACK TO pgshunt"); err != nil {
			return err
		}
		order = slices.Concat(order[next:], order[:next])
		next, round = 0, round+1
	}
	return s.broadcast(dbs, "RELEASE pgshunt")
}

func (s *Session) lockTables(db mapping.Database, locks []ddl.Lock, patient bool) (taken bool, err error) {
	if err := s.Canceled(); err != nil {
		return false, err
	}
	document := backend.JSON(locks)
	if patient {
		_, err := s.Held(db).Call("SELECT shunt.lock_tables($1)", document)
		return true, err
	}
	answer, err := s.Held(db).Call("SELECT shunt.try_lock_tables($1)", document)
	return err == nil && answer[0] != 0, err
}

// TakeDDLTurn waits for other transactions' DDL to end. Call it before locking tables, since the turn's holder may need any of them.
func (s *Session) TakeDDLTurn() error {
	conn, err := s.Conn(mapping.Home)
	if err != nil {
		return err
	}
	return conn.Do(backend.Command("SELECT shunt.take_turn()"))
}
