package executor

import (
	"fmt"
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
)

// connFor returns the connection on which the statement itself runs in a database, having told the session what it may do there.
func (e *execution) connFor(db mapping.Database) (*pool.Conn, error) {
	s, effects := e.session, &e.st.Program.Effects
	if effects.Writes || effects.MayWrite || effects.ChangesLayout {
		s.NoteWrite(db, effects.Writes || effects.ChangesLayout)
	}
	conn, err := s.Conn(db)
	if err != nil {
		return nil, err
	}
	if err := e.noteTraces(db, conn); err != nil {
		return nil, err
	}
	if effects.Defines {
		s.NoteDDL(!effects.Temporary)
	}
	if effects.ChangesLayout {
		s.NoteLayoutChange()
	}
	return conn, nil
}

// single runs the statement itself on one database.
func (e *execution) single(db mapping.Database, request *backend.Request, verbatim bool) (Rows, error) {
	if !e.session.Aligning() && e.usesTables(db) {
		if err := e.align(mapping.SetOf(db)); err != nil {
			return nil, err
		}
	}
	conn, err := e.connFor(db)
	if err != nil {
		return nil, err
	}
	s, want := &e.relayStream, e.st.Program.Description
	if s.verbatim, s.endsExecution = verbatim, true; e.prefix != nil {
		request.SQL, request.Plan, want = slices.Concat(e.prefix, request.SQL), backend.PlanKey{}, nil
	}
	if s.attach(e, db, conn, request, e.Page); e.session.Aligning() {
		r := *request // a copy, so that a relay's own stays off the heap
		err = e.send(mapping.SetOf(db), e.prefix != nil, func(mapping.Database) (backend.Request, error) { return r, nil })
	} else {
		err = conn.Send(request)
	}
	if err != nil {
		return nil, err
	}
	if err := s.start(want, 0); err != nil {
		return nil, err
	}
	return s, nil
}

// scatter sends each database its request before it waits for any, so that they all work at once.
func (e *execution) scatter(dbs mapping.Set, page int, connect func(mapping.Database) (*pool.Conn, error), request func(mapping.Database) (backend.Request, error)) ([]*stream, error) {
	streams := make([]*stream, 0, dbs.Len())
	for db := range dbs.All() {
		conn, err := connect(db)
		if err != nil {
			return nil, err
		}
		streams = append(streams, &stream{db: db, conn: conn})
	}
	err := e.send(dbs, false, func(db mapping.Database) (backend.Request, error) {
		r, err := request(db)
		s := streams[slices.IndexFunc(streams, func(s *stream) bool { return s.db == db })]
		s.attach(e, db, s.conn, &r, page)
		return r, err
	})
	if err != nil {
		return nil, err
	}
	return streams, nil
}

// send starts one step of the statement. It is wrapped if the requests are inside EXPLAIN or DECLARE.
func (e *execution) send(dbs mapping.Set, wrapped bool, request func(mapping.Database) (backend.Request, error)) error {
	return e.session.Send(session.Step{
		Databases: dbs, Request: request,
		Utility: wrapped || e.query == nil || e.query.Copies,
		Portals: len(e.cursors) > 0 || e.portals > 0,
	})
}

// lockCopies waits for a group's turn, before the write's snapshots, and keeps it until the transaction ends.
// It has a key for each table, so that it still keeps others out when a foreign key comes or goes meanwhile.
func (e *execution) lockCopies(lock planner.CopyLock) error {
	if err := e.session.TakeSnapshots(); err != nil {
		return err
	}
	conn, err := e.session.Conn(lock.Database)
	if err != nil {
		return err
	}
	var keys []byte
	for _, oid := range lock.Tables {
		keys = fmt.Appendf(keys, ",%d", oid)
	}
	_, err = conn.Call(`SELECT pg_catalog.count(pg_catalog.pg_advisory_xact_lock(x'636f7079'::integer, key::pg_catalog.oid::integer))
		FROM pg_catalog.string_to_table($1, ',') key`, keys[1:])
	return err
}
