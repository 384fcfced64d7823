package executor

import (
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/scroll"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A Portal is made by the protocol's Bind. Portals and cursors share one namespace, and the commands for either work on both.
type Portal interface {
	// Next returns the next row, or nil at the end.
	Next() (wire.Frame, error)
	// Result returns the columns and their formats. The columns are nil if it cannot be fetched from.
	Result() ([]wire.Column, wire.Formats)
	// Position returns how many rows it has given, and whether it has found that there are no more.
	Position() (read int64, ended bool)
	Close()
}

// ErrDuplicateCursor refuses a second cursor or portal of a name.
func ErrDuplicateCursor(name string) error {
	return sqlerr.New(pgerrcode.DuplicateCursor, fmt.Sprintf("cursor %q already exists", name), "")
}

// ErrCannotRun refuses a cursor or portal that has failed, or that has run and gives no rows.
func ErrCannotRun(name string) error {
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, fmt.Sprintf("portal %q cannot be run", name), "")
}

// HasCursor reports whether the session has declared a cursor.
func (x *Executor) HasCursor(name string) bool { return x.cursors[name] != nil }

// CloseCursor serves the protocol's Close, which cannot fail.
func (x *Executor) CloseCursor(name string) {
	c := x.cursors[name]
	if conn := x.session.Held(c.database()); conn != nil && c != nil && c.scroller == nil {
		conn.ClosePortal(x.session.Charset().Lossy(name))
	}
	x.dropCursors(func(other *cursor) bool { return other == c })
}

// fetchPortal is FETCH or MOVE on a portal, which goes only forward.
func (e *execution) fetchPortal(p Portal, f *compiler.Fetch) (Rows, error) {
	columns, formats := p.Result()
	if columns == nil {
		return nil, ErrCannotRun(f.Name)
	}
	read, ended := p.Position()
	e.session.OpenBlock()
	s := &scroller{
		Cursor:  scroll.Resume(portalSource{p, e.session}, read, ended),
		session: e.session, columns: columns, formats: formats, settings: e.session.Settings(),
	}
	return s.fetch(f, e.Results)
}

// portalSource gives a scroller the rows of a portal, which stays open.
type portalSource struct {
	portal  Portal
	session *session.Session
}

func (s portalSource) Next() (wire.Frame, error) {
	if err := s.session.Canceled(); err != nil {
		return nil, err
	}
	return s.portal.Next()
}

func (portalSource) ReadAhead(int64) error { return nil }
func (portalSource) Close()                {}
