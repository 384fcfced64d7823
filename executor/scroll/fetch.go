package scroll

import (
	"math"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A Motion is what FETCH or MOVE asks for. A Count of math.MaxInt64 means ALL.
type Motion struct {
	Direction pg.FetchDirection
	Count     int64
	// Moves is true if the rows are only to be counted.
	Moves bool
}

// A Fetch is a motion that is under way.
type Fetch struct {
	cursor *Cursor
	moves  bool
	// It takes up to left more steps of by, which is 1 or -1, and has passed count rows.
	by, left, count int64
}

var errForwardOnly = sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, "cursor can only scan forward",
	"Declare it with SCROLL option to enable backward scan.")

// Start begins a motion as PostgreSQL does: it goes to the position just before the first row that is wanted.
func (c *Cursor) Start(m Motion) (*Fetch, error) {
	if m.Direction == pg.FetchDirection_FETCH_ABSOLUTE && m.Count < 0 { // it counts from the end
		if err := c.readTo(math.MaxInt64); err != nil {
			return nil, err
		}
	}
	from, f := c.plan(m)
	rewindsAtStart := m.Moves && c.position == 0 && f.left == math.MaxInt64
	if !c.scrolls && (f.by < 0 && !rewindsAtStart || from < c.position) {
		return nil, errForwardOnly
	}
	c.position = from // so that the rows that are skipped count as given
	if err := c.readTo(from); err != nil {
		return nil, err
	}
	c.position = min(from, c.read+1)
	if !c.Ended() && f.by > 0 && c.position == c.read {
		return f, c.source.ReadAhead(f.left)
	}
	return f, nil
}

// plan returns the position from which a motion steps, and its steps.
func (c *Cursor) plan(m Motion) (from int64, f *Fetch) {
	steps := func(by, count int64) *Fetch { return &Fetch{cursor: c, moves: m.Moves, by: by, left: count} }
	absolute, relative := m.Direction == pg.FetchDirection_FETCH_ABSOLUTE, m.Direction == pg.FetchDirection_FETCH_RELATIVE
	switch n := m.Count; {
	case absolute && n > 0:
		return n - 1, steps(1, 1)
	case absolute && n == 0:
		return 0, steps(1, 0)
	case absolute:
		return max(c.read+2+n, 0), steps(-1, 1)
	case n == 0 && !c.OnRow():
		return c.position, steps(1, 0)
	case n == 0 && m.Moves: // it counts the current row without going back for it
		return c.position, &Fetch{cursor: c, by: 1, count: 1}
	case n == 0:
		return c.position - 1, steps(1, 1)
	case relative && n > 0:
		return c.position + n - 1, steps(1, 1)
	case relative:
		return max(c.position+n+1, 0), steps(-1, 1)
	case (n < 0) != (m.Direction == pg.FetchDirection_FETCH_BACKWARD):
		return c.position, steps(-1, max(n, -n))
	default:
		return c.position, steps(1, max(n, -n))
	}
}

// Next returns the next row, or nil once the motion is complete. A MOVE gives none, and is complete after one call.
func (f *Fetch) Next() (wire.Frame, error) {
	for f.left > 0 {
		row, err := f.cursor.step(f.by)
		if row == nil || err != nil {
			f.left = 0
			return nil, err
		}
		f.left--
		f.count++
		if !f.moves {
			return row, nil
		}
	}
	return nil, nil
}

// Count returns how many rows it has passed so far.
func (f *Fetch) Count() int64 { return f.count }
