package executor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/typemap"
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

	roundRobin atomic.Uint64 // of round robin
	partitions remote.Directory

	mu       sync.Mutex
	typeMaps map[mapping.Database]*typeMaps
	sizes    map[sizeKey]knownSize
}

// NewExecutor returns the executor for a session.
func (e *Engine) NewExecutor(s *session.Session, client Client) *Executor {
	return &Executor{engine: e, session: s, client: client}
}

// typeMaps translates the OIDs of user-defined types between home and one target.
type typeMaps struct {
	generation       uint64
	toHome, toTarget *typemap.Map
}

// withTypes calls use with a target's type maps, and again with fresh ones if it meets a type that they lack.
func (x *Executor) withTypes(db mapping.Database, use func(*typeMaps) error) error {
	e, s := x.engine, x.session
	e.mu.Lock()
	maps := e.typeMaps[db]
	e.mu.Unlock()
	if maps != nil && maps.generation >= s.Layout.Generation {
		if err := use(maps); !errors.Is(err, typemap.ErrUnknownType) {
			return err
		}
	}
	maps, err := loadTypeMaps(s.Context(), s.Watcher, db)
	if err != nil {
		return err
	}
	e.mu.Lock()
	if e.typeMaps == nil {
		e.typeMaps = map[mapping.Database]*typeMaps{}
	}
	e.typeMaps[db] = maps
	e.mu.Unlock()
	if err = use(maps); errors.Is(err, typemap.ErrUnknownType) {
		return sqlerr.Unsupported("a value's type is not defined alike at home and on "+s.Layout.DatabaseName(db),
			"Create the type in both databases, or use the text format.")
	}
	return err
}

func loadTypeMaps(ctx context.Context, w *watch.Watcher, db mapping.Database) (*typeMaps, error) {
	generation := w.Snapshot().Generation
	var types [2]*typemap.Types
	for i, each := range []mapping.Database{mapping.Home, db} {
		err := w.With(ctx, each, func(conn *pgconn.PgConn) (err error) {
			types[i], err = typemap.Load(ctx, conn)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return &typeMaps{generation, typemap.New(types[1], types[0]), typemap.New(types[0], types[1])}, nil
}

// firstUnstableOID is the first OID that may differ between databases.
const firstUnstableOID = 10000

// translateOID returns the OID that a type has at home if toHome, and otherwise on the target.
func (x *Executor) translateOID(db mapping.Database, oid uint32, toHome bool) (uint32, error) {
	if db == mapping.Home || oid < firstUnstableOID {
		return oid, nil
	}
	var translated uint32
	err := x.withTypes(db, func(maps *typeMaps) error {
		direction := maps.toTarget
		if toHome {
			direction = maps.toHome
		}
		var known bool
		if translated, known = direction.OID(oid); !known {
			return typemap.ErrUnknownType
		}
		return nil
	})
	return translated, err
}
