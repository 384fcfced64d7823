package executor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/session"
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
type statistics struct {
	known   *syncMap[sizeKey, knownSize]
	session *session.Session
}

// Size gives an empty table for one whose size cannot be had. That costs speed at most.
func (s statistics) Size(db mapping.Database, table mapping.Name) catalog.Size {
	key, generation := sizeKey{db, table}, s.session.Layout.Generation
	if known, _ := s.known.load(key); known.generation >= generation && time.Now().Before(known.expires) {
		return known.Size
	}
	known := knownSize{generation: generation, expires: time.Now().Add(compiler.EstimateLifetime)}
	ctx, cancel := context.WithTimeout(s.session.Context(), sizeTimeout)
	defer cancel()
	_ = s.session.Watcher.With(ctx, db, func(conn *pgconn.PgConn) (err error) {
		known.Size, err = query.Value[catalog.Size](ctx, conn, "SELECT shunt.size_of($1, $2)", table.Schema, table.Object)
		return err
	})
	s.known.store(key, known)
	return known.Size
}
