package executor

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/spool"
)

// An Engine is what the executors of one router share. It is safe for concurrent use.
type Engine struct {
	Compiler *compiler.Compiler
	// Budget bounds the memory that gathered rows take. Beyond it they go to temporary files.
	Budget *spool.Budget
	// MaxGathered bounds the bytes that one statement may gather.
	MaxGathered int64
	// Floor, if set, is why the planner is to apply no rule.
	Floor    string
	Activity Activity

	roundRobin atomic.Uint64 // counts the rows that were placed by round robin
	partitions remote.Directory

	// These remember what the databases have said.
	typeMaps    [math.MaxUint8 + 1]atomic.Pointer[typeMaps] // by target
	sizes       syncMap[sizeKey, knownSize]
	storedForms syncMap[clientChar, []byte]
}

// NewExecutor returns the executor for a session.
func (e *Engine) NewExecutor(s *session.Session, client Client) *Executor {
	return &Executor{engine: e, session: s, client: client}
}

// nextRoundRobin returns the target for the next row of a round-robin table.
func (e *Engine) nextRoundRobin(targets mapping.Set) mapping.Database {
	return targets.Nth(int(e.roundRobin.Add(1) % uint64(targets.Len())))
}

// A syncMap is a sync.Map with types.
type syncMap[K comparable, V any] struct{ m sync.Map }

func (s *syncMap[K, V]) store(key K, value V) { s.m.Store(key, value) }

func (s *syncMap[K, V]) load(key K) (V, bool) {
	stored, _ := s.m.Load(key)
	value, ok := stored.(V)
	return value, ok
}
