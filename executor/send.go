package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
)

// connFor returns the connection on which the statement itself runs in a database, having told the session what it may do there.
func (e *execution) connFor(db mapping.Database) (*pool.Conn, error) {
	s, effects := e.session, &e.st.Program.Effects
	if effects.Writes || effects.MayWrite || effects.ChangesLayout {
		s.Write(db, effects.Writes || effects.ChangesLayout)
	}
	conn, err := s.Conn(db)
	if err != nil {
		return nil, err
	}
	if effects.Sequences {
		s.UseSequences(db, conn)
	}
	if effects.ChangesSession && !effects.ChangesLayout {
		s.Touch(db, effects.CustomSettings)
	}
	if effects.Defines {
		s.Define(!effects.Temporary)
	}
	if effects.ChangesLayout {
		s.ChangeLayout()
	}
	return conn, nil
}

// single runs the statement itself on one database.
func (e *execution) single(db mapping.Database, request *pool.Request, verbatim bool) (Rows, error) {
	conn, err := e.connFor(db)
	if err != nil {
		return nil, err
	}
	s, want := &e.relayed, e.st.Program.Description
	if s.verbatim, s.owns = verbatim, true; e.prefix != nil {
		request.SQL, request.Keep, want = slices.Concat(e.prefix, request.SQL), 0, nil
	}
	if err := s.send(e, db, conn, request, e.Page); err != nil {
		return nil, err
	}
	if err := s.start(want, 0); err != nil {
		return nil, err
	}
	return s, nil
}

// scatter sends each database its request before it waits for any, so that they all work at once.
func (e *execution) scatter(dbs mapping.Set, page int, connect func(mapping.Database) (*pool.Conn, error), request func(mapping.Database) (pool.Request, error)) ([]*stream, error) {
	streams := make([]*stream, 0, dbs.Len())
	conns := make([]*pool.Conn, 0, dbs.Len())
	for db := range dbs.All() {
		conn, err := connect(db)
		if err != nil {
			return nil, err
		}
		conns = append(conns, conn)
	}
	for db := range dbs.All() {
		r, err := request(db)
		if err != nil {
			return nil, err
		}
		s := &stream{}
		if err := s.send(e, db, conns[len(streams)], &r, page); err != nil {
			return nil, err
		}
		streams = append(streams, s)
	}
	return streams, nil
}

// lockCopies makes writers of copied tables take turns, so that all copies see their writes in one order.
// The lock is taken in the table's first copy, with the next request there, and lasts until the transaction ends.
func (e *execution) lockCopies(first mapping.Database) error {
	conn, err := e.session.Conn(first)
	if err == nil {
		conn.Queue("SELECT pg_catalog.pg_advisory_xact_lock(x'7368756e'::integer, x'636f7079'::integer)")
	}
	return err
}
