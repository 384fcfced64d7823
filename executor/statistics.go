package executor

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
)

// sizeTimeout bounds the wait for a table's size, which a lock on the table can hold up.
const sizeTimeout = 500 * time.Millisecond

type sizeKey struct {
	db    mapping.Database
	table mapping.Name
}

type knownSize struct {
	catalog.Size
	generation uint64
	expires    time.Time
}

// statistics reads tables' sizes over the router's own connections, and keeps them for a while.
type statistics struct{ *Executor }

// Size gives an empty table for one whose size cannot be had. That costs speed at most.
func (s statistics) Size(db mapping.Database, table mapping.Name) catalog.Size {
	e, key, generation := s.engine, sizeKey{db, table}, s.session.Layout.Generation
	e.mu.Lock()
	known := e.sizes[key]
	e.mu.Unlock()
	if known.generation >= generation && time.Now().Before(known.expires) {
		return known.Size
	}
	known = knownSize{generation: generation, expires: time.Now().Add(compiler.EstimateLifetime)}
	ctx, cancel := context.WithTimeout(s.session.Context(), sizeTimeout)
	defer cancel()
	_ = s.session.Watcher.With(ctx, db, func(conn *pgconn.PgConn) error {
		result := conn.ExecParams(ctx, "SELECT coalesce(shunt.size_of($1, $2), '{}')", [][]byte{[]byte(table.Schema), []byte(table.Object)}, nil, nil, nil).Read()
		if result.Err != nil {
			return result.Err
		}
		return json.Unmarshal(result.Rows[0][0], &known.Size)
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sizes == nil {
		e.sizes = map[sizeKey]knownSize{}
	}
	e.sizes[key] = known
	return known.Size
}
