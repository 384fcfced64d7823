package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
)

// connFor returns the connection on which the statement itself runs in a database, having told the session what it may do there.
func (e *execution) connFor(db mapping.Database) (*pool.Conn, error) {
	s, effects := e.session, &e.st.Program.Effects
	if effects.Writes || effects.ChangesLayout {
		s.NoteWrite(db)
	} else if effects.MayWrite {
		s.NotePossibleWrite(db)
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

// A connector gives the connection to a database, and a requester the request to send there.
type (
	connector func(mapping.Database) (*pool.Conn, error)
	requester func(mapping.Database) (backend.Request, error)
)

// scatter sends each database its request before it waits for any, so that they all work at once.
func (e *execution) scatter(dbs mapping.Set, page int, connect connector, request requester) ([]*stream, error) {
	streams := make([]*stream, 0, dbs.Len())
	for db := range dbs.All() {
		conn, err := connect(db)
		if err != nil {
			return nil, err
		}
		streams = append(streams, &stream{db: db, conn: conn})
	}
	step := e.newStep(dbs, func(db mapping.Database) (backend.Request, error) {
		r, err := request(db)
		s := streams[slices.IndexFunc(streams, func(s *stream) bool { return s.db == db })]
		s.attach(e, db, s.conn, &r, page)
		return r, err
	})
	if err := e.session.Send(step); err != nil {
		return nil, err
	}
	return streams, nil
}

// newStep returns the requests that the statement sends to some databases at one time.
func (e *execution) newStep(dbs mapping.Set, request requester) session.Step {
	return session.Step{
		Databases: dbs, Request: request,
		Utility: e.query == nil || e.query.Copies,
		Portals: len(e.cursors) > 0 || e.portalCount > 0,
	}
}
