package executor

import (
	"strconv"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/wire"
)

// A stream is the result of one request to one database.
type stream struct {
	exec *execution
	db   mapping.Database
	// conn is nil if the answer has come whole, as reply.
	conn  *pool.Conn
	reply []byte
	// verbatim is true if the request was the client's own text. endsExecution is true if closing the stream ends the execution.
	verbatim, endsExecution bool

	// actual holds the types that the database gives, and columns what the client is told.
	actual, columns []wire.Column
	// oidColumns holds the positions of the binary values that may have the target's OIDs in them.
	oidColumns []int
	values     [][]byte
	pending    wire.Frame // read by start, and not yet returned
	tag        []byte
	ended      bool

	// A paged stream reads a portal a page at a time, so that the connection is free in between.
	portal    string
	pageSize  int
	page      []byte
	suspended bool

	began       time.Time
	rows, bytes int64
}

// attach makes s the stream of a request that is about to be sent.
func (s *stream) attach(e *execution, db mapping.Database, conn *pool.Conn, request *backend.Request, page int) {
	s.exec = e
	s.db, s.conn = db, conn
	s.tag = s.tag[:0]
	if page > 0 && !request.Simple {
		e.portalCount++
		s.portal, s.pageSize = "pgshunt "+strconv.Itoa(e.portalCount), min(page, maxPage)
		if e.cursorPortal != "" {
			s.portal = e.cursorPortal
		}
		request.Portal, request.MaxRows = s.portal, s.pageSize
		s.suspended = request.BindOnly
	}
	if e.traffic != nil {
		s.began = time.Now()
	}
}

// start waits for the first row or the end, so that a statement that cannot run fails before the client has seen anything.
// want is what home says the statement gives, if known, and hidden is how many more columns follow.
func (s *stream) start(want *wire.Description, hidden int) error {
	frame, err := s.read()
	if frame != nil && frame.Type() == wire.RowDescription {
		if err := s.describe(frame, want, hidden); err != nil {
			return err
		}
		frame, err = s.read()
	}
	if s.portal != "" && err == nil {
		s.pending = nil
		return s.readPage(frame)
	}
	s.pending = frame
	return err
}

// read returns the request's next frame that matters to the client, or nil at the request's end.
func (s *stream) read() (wire.Frame, error) {
	for {
		frame, err := s.receive()
		if frame == nil {
			s.finish()
			return nil, s.clientError(err)
		}
		switch frame.Type() {
		case wire.DataRow:
			s.rows, s.bytes = s.rows+1, s.bytes+int64(len(frame))
			return frame, s.translate(frame)
		case wire.CommandComplete:
			s.tag = append(s.tag, frame.Body()[:len(frame.Body())-1]...)
		case wire.PortalSuspended:
			s.suspended = true
		case wire.NoData, wire.EmptyQueryResponse:
		case wire.NoticeResponse:
			s.exec.session.Notice(frame)
		case wire.CopyInResponse:
			defer s.exec.forwardCopy(frame, s.conn)()
		default:
			return frame, nil
		}
	}
}

func (s *stream) receive() (frame wire.Frame, err error) {
	if s.conn != nil {
		return s.conn.Next()
	}
	frame, s.reply = wire.CutFrame(s.reply)
	return frame, nil
}

func (s *stream) finish() {
	s.ended = !s.suspended
	if s.ended && s.exec.traffic != nil {
		s.exec.traffic.of(s.exec.session.Layout.DatabaseName(s.db)).Add(s.rows, s.bytes, time.Since(s.began))
	}
}

// clientError makes a database's error fit the client's statement.
func (s *stream) clientError(err error) error {
	switch {
	case err == nil:
		return nil
	case s.conn.Broken() != nil && !s.exec.session.InBlock() && (s.exec.st.Program.Effects.Writes || s.exec.st.Program.Effects.MayWrite):
		return commit.InDoubt(err)
	case s.verbatim:
		return s.exec.explainRetired(s.db, err)
	}
	return withoutPosition(s.exec.explainRetired(s.db, err))
}

func (s *stream) Columns() []wire.Column { return s.columns }

func (s *stream) Next() (wire.Frame, error) {
	if frame := s.pending; frame != nil {
		s.pending = nil
		return frame, nil
	}
	if s.portal != "" {
		return s.nextOfPage()
	}
	if s.ended {
		return nil, nil
	}
	return s.read()
}

// ready reports whether Next would return without waiting for the database to produce more.
func (s *stream) ready() bool { return s.pending != nil || s.portal != "" || s.conn.Buffered() }

func (s *stream) Tag() []byte {
	if len(s.tag) == 0 {
		return nil
	}
	return s.tag
}

func (s *stream) Close() {
	if s.portal != "" && s.exec.session.Held(s.db) == s.conn {
		s.conn.ClosePortal(s.portal)
	}
	if s.endsExecution {
		s.exec.release()
	}
}

// drain reads the rest of the rows. A paged stream need not, since it leaves its connection free.
func (s *stream) drain() error {
	if s.portal != "" {
		return nil
	}
	return drain(s)
}
