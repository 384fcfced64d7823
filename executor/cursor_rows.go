package executor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/merge"
	"github.com/pgshunt/pgshunt/executor/scroll"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A scroller is a cursor that the router keeps: one over the rows of several targets, or over a portal of the protocol.
type scroller struct {
	*scroll.Cursor
	session *session.Session
	// combined is nil if the rows are a portal's.
	combined *combinedRows
	columns  []wire.Column
	// formats and settings are those under which the rows were written.
	formats  wire.Formats
	settings *guc.Settings
}

func newScroller(rows *combinedRows, scrolls bool) *scroller {
	e := rows.exec
	return &scroller{
		Cursor:  scroll.New(cursorSource{rows}, scrolls, e.engine.Budget, e.engine.MaxGathered),
		session: e.session, combined: rows, columns: rows.Columns(), formats: e.Results, settings: e.session.Settings(),
	}
}

// cursorSource gives a scroller the rows of several targets.
type cursorSource struct{ *combinedRows }

func (s cursorSource) Next() (wire.Frame, error) {
	if err := s.exec.session.Canceled(); err != nil {
		return nil, err
	}
	return s.combinedRows.Next()
}

// ReadAhead has all targets send rows at once. A cursor that locks rows reads none before it must.
func (s cursorSource) ReadAhead(n int64) error {
	if s.exec.cursorPortal != "" {
		return nil
	}
	return fetchPages(s.streams, int(min(n, maxPage)))
}

// currentDatabase returns the target whose portal stands on the current row, if one does.
func (s *scroller) currentDatabase() mapping.Set {
	if !s.Ended() && s.combined.exec.cursorPortal != "" {
		switch source := s.combined.source.(type) {
		case *merge.Heap:
			return mapping.SetOf(s.combined.streams[source.Current()].db)
		case *chainedStreams:
			return mapping.SetOf(source.streams[0].db)
		}
	}
	return mapping.Set{}
}

// fetch starts FETCH or MOVE.
func (s *scroller) fetch(f *compiler.Fetch, results wire.Formats) (Rows, error) {
	switch {
	case s.Failed():
		return nil, ErrCannotRun(f.Name)
	case len(results) > 1 && len(results) != len(s.columns):
		return nil, sqlerr.New(pgerrcode.ProtocolViolation, "bind message has the wrong number of result formats", "")
	}
	if err := s.sendSettings(); err != nil {
		return nil, err
	}
	fetch, err := s.Start(scroll.Motion{Direction: f.Direction, Count: f.Count, Moves: f.Moves})
	if err != nil {
		return nil, err
	}
	return &fetchRows{cursor: s, fetch: fetch, moves: f.Moves, results: results, converts: !f.Moves && !s.writtenAs(results)}, nil
}

// hold reads all the rows that are left, since the targets' portals end with the transaction.
func (s *scroller) hold() error {
	if err := s.sendSettings(); err != nil {
		return err
	}
	return s.Materialize()
}

// sendSettings gives the targets the settings under which to produce more rows.
// Those are the session's, except that rows in text must all be written alike, so that they can be converted.
func (s *scroller) sendSettings() error {
	if s.combined == nil || s.Ended() {
		return nil
	}
	current, streams := s.session.Settings(), s.combined.streams
	allBinary := len(s.formats) > 0 && !slices.Contains(s.formats, wire.Text)
	begun := slices.ContainsFunc(streams, func(st *stream) bool { return st.rows > 0 })
	if allBinary || !begun && current.PrintsExactly() {
		s.settings = current
	}
	for _, st := range streams {
		if err := s.session.PrintAs(st.db, s.settings); err != nil {
			return err
		}
	}
	return nil
}

// writtenAs reports whether the rows are in some formats, as the session's settings would have them now.
func (s *scroller) writtenAs(formats wire.Formats) bool {
	sameText := s.settings.PrintsAlike(s.session.Settings())
	for i := range s.columns {
		if format := s.formats.Of(i); format != formats.Of(i) || format == wire.Text && !sameText {
			return false
		}
	}
	return true
}

// fetchRows is the result of one FETCH or MOVE.
type fetchRows struct {
	cursor  *scroller
	fetch   *scroll.Fetch
	moves   bool
	results wire.Formats
	// converts is true if the rows are not in the formats or the style that the client wants now.
	// converted holds those that home has rewritten and Next has yet to give.
	converts  bool
	converted []wire.Frame
}

func (f *fetchRows) Columns() []wire.Column {
	if f.moves {
		return nil
	}
	columns := slices.Clone(f.cursor.columns)
	for i := range columns {
		columns[i].Format = f.results.Of(i)
	}
	return columns
}

func (f *fetchRows) Next() (wire.Frame, error) {
	if !f.converts {
		return f.fetch.Next()
	}
	if len(f.converted) == 0 {
		if err := f.convert(); err != nil || len(f.converted) == 0 {
			return nil, err
		}
	}
	row := f.converted[0]
	f.converted = f.converted[1:]
	return row, nil
}

// maxConvertedValues bounds the values that home converts at a time.
const maxConvertedValues = 4096

// convert has home read the next rows as the parameters of a VALUES list, and so write them anew.
func (f *fetchRows) convert() error {
	columns, request := f.cursor.columns, backend.Request{Results: f.results}
	var lists []string
	for range max(maxConvertedValues/len(columns), 1) {
		row, err := f.fetch.Next()
		if err != nil {
			return err
		}
		if row == nil {
			break
		}
		var list []string
		for i, value := range slices.Clone(row).Values(nil) {
			request.Params = append(request.Params, backend.Param{Format: f.cursor.formats.Of(i), Value: value})
			request.Types = append(request.Types, columns[i].Type)
			list = append(list, "$"+strconv.Itoa(len(request.Params)))
		}
		lists = append(lists, "("+strings.Join(list, ",")+")")
	}
	if lists == nil {
		return nil
	}
	conn, err := f.cursor.session.Conn(mapping.Home)
	if err != nil {
		return err
	}
	request.SQL = []byte("VALUES " + strings.Join(lists, ","))
	_, rows, err := conn.Rows(&request)
	for _, values := range rows {
		f.converted = append(f.converted, wire.AppendRow(nil, values...))
	}
	return withoutPosition(err)
}

func (f *fetchRows) Tag() []byte {
	if f.moves {
		return countTag("MOVE", f.fetch.Count())
	}
	return countTag("FETCH", f.fetch.Count())
}

func (f *fetchRows) Close() {}
