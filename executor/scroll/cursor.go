// Package scroll gives rows that can only be read forward the movements of a PostgreSQL cursor.
//
// A Cursor reads its source only as far as it is asked to, and keeps what it has read if it may have to go back.
// Rows count from 1. Position 0 is before the first row, and one more than their number is after the last.
package scroll

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A Source gives a cursor its rows.
type Source interface {
	// Next returns the next row, or nil at the end. It is valid until the next call.
	Next() (wire.Frame, error)
	// ReadAhead says that up to n more rows are about to be wanted.
	ReadAhead(n int64) error
	Close()
}

// A Cursor is a position in a source's rows. It belongs to one goroutine.
type Cursor struct {
	// source is nil once it has given its last row.
	source  Source
	scrolls bool
	// read counts the rows that the source has given, and latest is the last of them.
	position, read int64
	latest         wire.Frame
	// kept holds the rows after the first dropped ones. It is nil if rows are not being kept.
	kept    *rowStore
	dropped int64
	failed  bool

	budget   *spool.Budget
	maxBytes int64
}

// New returns a cursor before the first row. It can go back if it scrolls, and keeps up to maxBytes of rows for that.
func New(source Source, scrolls bool, budget *spool.Budget, maxBytes int64) *Cursor {
	c := &Cursor{source: source, scrolls: scrolls, budget: budget, maxBytes: maxBytes}
	if scrolls {
		c.kept = newRowStore(budget)
	}
	return c
}

// Resume returns a cursor that goes only forward, over a source that has given some rows already, and has perhaps ended.
func Resume(source Source, read int64, ended bool) *Cursor {
	if ended {
		return &Cursor{read: read, position: read + 1}
	}
	return &Cursor{source: source, read: read, position: read}
}

// Close closes the source, and frees the rows.
func (c *Cursor) Close() {
	c.closeSource()
	c.stopKeeping()
}

func (c *Cursor) closeSource() {
	if c.source != nil {
		c.source.Close()
		c.source = nil
	}
}

func (c *Cursor) stopKeeping() {
	if c.kept != nil {
		c.kept.close()
		c.kept = nil
	}
}

// OnRow reports whether the cursor is neither before the first row nor after the last.
func (c *Cursor) OnRow() bool { return c.position > 0 && c.position <= c.read }

// Ended reports whether the source has given its last row, and is closed.
func (c *Cursor) Ended() bool { return c.source == nil }

// Failed reports whether reading has met an error, after which the cursor must not be moved.
func (c *Cursor) Failed() bool { return c.failed }

// Materialize reads and keeps all the rows that are left, so that the cursor can outlast its source.
func (c *Cursor) Materialize() error {
	if c.kept == nil {
		c.kept = newRowStore(c.budget)
	}
	return c.readTo(math.MaxInt64)
}

// readTo reads until it has row n, or there are no more.
func (c *Cursor) readTo(n int64) (err error) {
	if !c.Ended() && c.read < n {
		err = c.source.ReadAhead(n - c.read)
	}
	for !c.Ended() && c.read < n && err == nil {
		err = c.readRow()
	}
	c.failed = c.failed || err != nil
	return err
}

func (c *Cursor) readRow() (err error) {
	switch c.latest, err = c.source.Next(); {
	case err != nil:
		return err
	case c.latest == nil:
		c.closeSource()
		return nil
	}
	if c.kept != nil && c.kept.size() > c.maxBytes {
		if c.position < c.read { // the rows between have yet to be given
			return c.errTooLarge()
		}
		c.stopKeeping() // so that the cursor can still go forward
	}
	c.read++
	if c.kept == nil {
		c.dropped = c.read
		return nil
	}
	return c.kept.add(c.latest)
}

func (c *Cursor) errTooLarge() error {
	return sqlerr.New(pgerrcode.ProgramLimitExceeded,
		fmt.Sprintf("a cursor over several targets can keep no more than %s of rows", humanize.IBytes(uint64(c.maxBytes))),
		"Read it only forward, and within its transaction.")
}

// step moves one row on or back, and returns that row, or nil if it has left the rows.
func (c *Cursor) step(by int64) (wire.Frame, error) {
	next := c.position + by
	fresh := next > c.read
	if err := c.readTo(next); err != nil {
		return nil, err
	}
	switch c.position = min(max(next, 0), c.read+1); {
	case !c.OnRow():
		return nil, nil
	case fresh:
		return c.latest, nil
	case c.position <= c.dropped:
		return nil, c.errTooLarge()
	}
	return c.kept.get(c.position - c.dropped - 1)
}
