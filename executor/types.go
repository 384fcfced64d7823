package executor

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/typemap"
)

// firstUnstableOID is the first OID that may differ between databases.
const firstUnstableOID = 10000

// typeMaps translates the OIDs of user-defined types between home and one target.
type typeMaps struct {
	generation       uint64
	toHome, toTarget *typemap.Map
}

// withTypes calls use with a target's type maps, and again with fresh ones if it meets a type that they lack.
func (x *Executor) withTypes(db mapping.Database, use func(*typeMaps) error) error {
	s, cached := x.session, &x.engine.typeMaps[db]
	if maps := cached.Load(); maps != nil && maps.generation >= s.Layout.Generation {
		if err := use(maps); !errors.Is(err, typemap.ErrUnknownType) {
			return err
		}
	}
	maps, err := loadTypeMaps(s.Context(), s.Watcher, db)
	if err != nil {
		return err
	}
	cached.Store(maps)
	if err = use(maps); errors.Is(err, typemap.ErrUnknownType) {
		return sqlerr.Unsupported("a value's type is not defined alike at home and on "+s.Layout.DatabaseName(db),
			"Create the type in both databases, or use the text format.")
	}
	return err
}

func loadTypeMaps(ctx context.Context, w *watch.Watcher, target mapping.Database) (*typeMaps, error) {
	generation := w.Snapshot().Generation
	load := func(db mapping.Database) (types *typemap.Types, err error) {
		err = w.With(ctx, db, func(conn *pgconn.PgConn) (err error) {
			types, err = typemap.Load(ctx, conn)
			return err
		})
		return types, err
	}
	atHome, err := load(mapping.Home)
	if err != nil {
		return nil, err
	}
	onTarget, err := load(target)
	if err != nil {
		return nil, err
	}
	return &typeMaps{generation: generation, toHome: typemap.New(onTarget, atHome), toTarget: typemap.New(atHome, onTarget)}, nil
}

// homeOID returns home's OID for a type of a database.
func (x *Executor) homeOID(db mapping.Database, oid uint32) (uint32, error) {
	return x.translateOID(db, oid, func(m *typeMaps) *typemap.Map { return m.toHome })
}

// localOID returns a database's OID for a type of home's.
func (x *Executor) localOID(db mapping.Database, oid uint32) (uint32, error) {
	return x.translateOID(db, oid, func(m *typeMaps) *typemap.Map { return m.toTarget })
}

func (x *Executor) translateOID(db mapping.Database, oid uint32, direction func(*typeMaps) *typemap.Map) (translated uint32, err error) {
	if db == mapping.Home || oid < firstUnstableOID {
		return oid, nil
	}
	err = x.withTypes(db, func(maps *typeMaps) error {
		var known bool
		if translated, known = direction(maps).OID(oid); !known {
			return typemap.ErrUnknownType
		}
		return nil
	})
	return translated, err
}
