package executor

import (
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// writeRows is the result of a write on several databases.
type writeRows struct {
	exec    *execution
	table   *planner.Table
	streams []*stream
	// order holds the target of each new row still to be returned. Clients rely on RETURNING in the order of VALUES.
	order []mapping.Database
	next  int // the first stream that may have rows left
}

func (c *writeRows) copies() bool { return c.table != nil && c.table.Distribution == nil }

func (c *writeRows) Columns() []wire.Column { return c.streams[0].columns }

func (c *writeRows) Next() (wire.Frame, error) {
	for len(c.order) > 0 && c.Columns() != nil {
		db := c.order[0]
		c.order = c.order[1:]
		for _, s := range c.streams {
			if s.db != db {
				continue
			}
			if row, err := s.Next(); row != nil || err != nil {
				return row, err
			}
		}
	}
	for c.next < len(c.streams) {
		row, err := c.streams[c.next].Next()
		switch {
		case err != nil:
			return nil, err
		case row == nil:
			c.next++
		case c.next == 0 || !c.copies():
			return row, nil
		}
	}
	return nil, c.checkCopies()
}

// count returns the number that ends a stream's tag. That of a paged stream covers only its last page.
func (s *stream) count() int64 { return max(wire.TagCount(s.tag), s.rows) }

func (c *writeRows) checkCopies() error {
	first := c.streams[0]
	for _, s := range c.streams {
		if c.copies() && s.count() != first.count() {
			return c.exec.errCopiesDiffer(c.table.Name, first.db, s.db, first.count(), s.count())
		}
	}
	return nil
}

func (x *Executor) errCopiesDiffer(table mapping.Name, a, b mapping.Database, onA, onB int64) error {
	name := x.session.Layout.DatabaseName
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("the copies of %s differ: this write changes %d rows on %s and %d on %s", table, onA, name(a), onB, name(b)),
		"Call shunt.refresh_copy for the copy that is wrong.")
}

func (c *writeRows) Tag() []byte {
	first, total := c.streams[0], int64(0)
	for _, s := range c.streams {
		if s == first || !c.copies() {
			total += s.count()
		}
	}
	return wire.WithTagCount(first.tag, total)
}

func (c *writeRows) Close() {
	for _, s := range c.streams {
		s.Close()
	}
	c.exec.release()
}
