package executor

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A scroller is a cursor over the rows of several targets. It reads their portals only as far as it is asked to,
// and keeps what it has read if it may have to go back.
type scroller struct {
	*Executor
	// live is nil once it has given its last row, and several is the same rows if they are a cursor's own.
	live    closableSource
	several *combinedRows
	columns []wire.Column
	// formats and settings are those under which the rows are written.
	formats  wire.Formats
	settings *guc.Settings
	scrolls  bool

	// Rows count from 1. Position 0 is before the first, and read+1 after the last.
	position, read int64
	// rows holds the rows after the first dropped ones, and ends the offset at which each of them ends.
	rows, ends *spool.Spool
	dropped    int64
	keeps      bool
	row        wire.Frame
	failed     bool
}

type closableSource interface {
	source
	Close()
}

func newScroller(rows *combinedRows, scrolls bool) *scroller {
	budget := rows.engine.Budget
	return &scroller{
		Executor: rows.Executor, live: rows, several: rows, columns: rows.Columns(), formats: rows.Results, settings: rows.session.Settings(),
		scrolls: scrolls, keeps: scrolls, rows: budget.New(), ends: budget.New(),
	}
}

func (s *scroller) close() {
	if s.live != nil {
		s.live.Close()
	}
	s.rows.Close()
	s.ends.Close()
}

// readTo reads until it has row n, or there are no more.
func (s *scroller) readTo(n int64) (err error) {
	if s.live != nil && s.read < n {
		err = s.readAhead(n - s.read)
	}
	for s.live != nil && s.read < n && err == nil {
		if s.row, err = s.live.Next(); s.row == nil && err == nil {
			s.live.Close()
			s.live = nil
		} else if err == nil {
			s.read++
			err = cmp.Or(s.keep(s.row), s.session.Canceled())
		}
	}
	s.failed = s.failed || err != nil
	return err
}

// readAhead has all targets at once send up to n rows. A cursor that locks rows reads none before it must.
func (s *scroller) readAhead(n int64) error {
	if s.several == nil || s.several.portal != "" {
		return nil
	}
	return fetchPages(s.several.streams, int(min(n, maxPage)))
}

// standing returns the target whose portal stands on the current row, if one does.
func (s *scroller) standing() mapping.Set {
	if s.live != nil && s.several.portal != "" {
		switch source := s.several.source.(type) {
		case *merged:
			return mapping.SetOf(source.heads[0].stream.db)
		case *chained:
			return mapping.SetOf(source.streams[0].db)
		}
	}
	return mapping.Set{}
}

// keep stores a row. Past the limit it gives up the rows behind, so that the cursor can still go forward.
func (s *scroller) keep(row wire.Frame) error {
	if s.keeps && s.rows.Len() > s.engine.MaxGathered && s.position >= s.read-1 {
		s.rows.Close()
		s.ends.Close()
		s.rows, s.ends, s.keeps = s.engine.Budget.New(), s.engine.Budget.New(), false
	}
	if !s.keeps {
		s.dropped = s.read
		return nil
	}
	if s.rows.Len() > s.engine.MaxGathered {
		return s.errTooLarge()
	}
	if _, err := s.rows.Write(row); err != nil {
		return err
	}
	_, err := s.ends.Write(binary.BigEndian.AppendUint64(nil, uint64(s.rows.Len())))
	return err
}

func (s *scroller) errTooLarge() error {
	return sqlerr.New(pgerrcode.ProgramLimitExceeded,
		fmt.Sprintf("a cursor over several targets can keep no more than %s of rows", humanize.IBytes(uint64(s.engine.MaxGathered))),
		"Read it only forward, and within its transaction.")
}

// materialize reads all the rows that are left, since the portals end with the transaction.
func (s *scroller) materialize() error {
	s.keeps = true
	return s.readTo(math.MaxInt64)
}

// step moves one row on or back, and returns that row or nil.
func (s *scroller) step(by int64) (wire.Frame, error) {
	next := s.position + by
	fresh := next > s.read
	if err := s.readTo(next); err != nil {
		return nil, err
	}
	switch s.position = min(max(next, 0), s.read+1); {
	case s.position == 0 || s.position > s.read:
		return nil, nil
	case fresh:
		return s.row, nil
	case s.position <= s.dropped:
		return nil, s.errTooLarge()
	}
	var ends [16]byte // of the row before, and of this one
	i, into := s.position-s.dropped-1, ends[:]
	if i == 0 {
		i, into = 1, ends[8:]
	}
	if _, err := s.ends.ReadAt(into, (i-1)*8); err != nil {
		return nil, err
	}
	start, end := int64(binary.BigEndian.Uint64(ends[:])), int64(binary.BigEndian.Uint64(ends[8:]))
	row := make(wire.Frame, end-start)
	_, err := s.rows.ReadAt(row, start)
	return row, err
}

// fetch positions the cursor for FETCH or MOVE as PostgreSQL does, and returns the rows that follow.
func (s *scroller) fetch(f *compiler.Fetch, results wire.Formats) (Rows, error) {
	rows := &fetchRows{scroller: s, moves: f.Moves, results: results, by: 1, left: 1}
	from, n := s.position, f.Count
	switch onRow := from > 0 && from <= s.read; {
	case s.failed:
		return nil, ErrCannotRun(f.Name)
	case len(results) > 1 && len(results) != len(s.columns):
		return nil, sqlerr.New(pgerrcode.ProtocolViolation, "bind message has the wrong number of result formats", "")
	case f.Direction == pg.FetchDirection_FETCH_ABSOLUTE && n > 0:
		from = n - 1
	case f.Direction == pg.FetchDirection_FETCH_ABSOLUTE && n == 0:
		from, rows.left = 0, 0
	case f.Direction == pg.FetchDirection_FETCH_ABSOLUTE:
		if err := s.readTo(math.MaxInt64); err != nil {
			return nil, err
		}
		from, rows.by = max(s.read+2+n, 0), -1
	case n == 0 && f.Moves:
		rows.left = 0
		if onRow {
			rows.count = 1
		}
	case n == 0 && onRow:
		from--
	case n == 0:
		rows.left = 0
	case f.Direction == pg.FetchDirection_FETCH_RELATIVE && n > 0:
		from += n - 1
	case f.Direction == pg.FetchDirection_FETCH_RELATIVE:
		from, rows.by = max(from+n+1, 0), -1
	default:
		if rows.left = max(n, -n); (n < 0) != (f.Direction == pg.FetchDirection_FETCH_BACKWARD) {
			rows.by = -1
		}
	}
	rewindsAtStart := f.Moves && s.position == 0 && rows.left == math.MaxInt64
	if !s.scrolls && (rows.by < 0 && !rewindsAtStart || from < s.position) {
		return nil, sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, "cursor can only scan forward", "Declare it with SCROLL option to enable backward scan.")
	}
	s.position = from
	if err := s.readTo(from); err != nil {
		return nil, err
	}
	if s.position = min(from, s.read+1); s.live != nil && rows.by > 0 && s.position == s.read {
		return rows, s.readAhead(rows.left)
	}
	return rows, nil
}

// fetchRows is the result of one FETCH or MOVE.
type fetchRows struct {
	*scroller
	moves           bool
	results         wire.Formats
	by, left, count int64
	converted       []wire.Frame
}

func (f *fetchRows) Columns() []wire.Column {
	if f.moves {
		return nil
	}
	columns := slices.Clone(f.columns)
	for i := range columns {
		columns[i].Format = f.results.Of(i)
	}
	return columns
}

func (f *fetchRows) Next() (wire.Frame, error) {
	if f.asWritten() {
		return f.next()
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

func (f *fetchRows) next() (wire.Frame, error) {
	for ; f.left > 0; f.left-- {
		row, err := f.step(f.by)
		if row == nil || err != nil {
			f.left = 0
			return nil, err
		}
		if f.count++; !f.moves {
			f.left--
			return row, nil
		}
	}
	return nil, nil
}

// asWritten reports whether the rows are wanted in the format, and under the settings, that they have.
func (f *fetchRows) asWritten() bool {
	for i := range f.columns {
		if format := f.formats.Of(i); f.results.Of(i) != format || format == wire.Text && !f.settings.PrintsAlike(f.session.Settings()) {
			return f.moves
		}
	}
	return true
}

// convert has home read some rows and write them anew.
func (f *fetchRows) convert() error {
	request := backend.Request{SQL: []byte("VALUES "), Results: f.results}
	for len(request.Params)+len(f.columns) <= max(4096, len(f.columns)) {
		row, err := f.next()
		if err != nil {
			return err
		}
		if row == nil {
			break
		}
		separator := "("
		for i, value := range slices.Clone(row).Values(nil) {
			request.Params, request.Types = append(request.Params, backend.Param{Format: f.formats.Of(i), Value: value}), append(request.Types, f.columns[i].Type)
			request.SQL, separator = fmt.Appendf(request.SQL, "%s$%d", separator, len(request.Params)), ","
		}
		request.SQL = append(request.SQL, "),"...)
	}
	if request.Params == nil {
		return nil
	}
	request.SQL = request.SQL[:len(request.SQL)-1]
	conn, err := f.session.Conn(mapping.Home)
	if err != nil {
		return err
	}
	for err = conn.Send(&request); err == nil; {
		var frame wire.Frame
		if frame, err = conn.Next(); frame == nil {
			break
		}
		if frame.Type() == wire.DataRow {
			f.converted = append(f.converted, slices.Clone(frame))
		}
	}
	return withoutPosition(err)
}

func (f *fetchRows) Tag() []byte {
	if f.moves {
		return strconv.AppendInt([]byte("MOVE "), f.count, 10)
	}
	return strconv.AppendInt([]byte("FETCH "), f.count, 10)
}

func (f *fetchRows) Close() {}
