package executor

import (
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor/merge"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/wire"
)

// fanOut runs a query on several targets, and appends or merges their rows.
func (e *execution) fanOut(spread *planner.Spread, targets mapping.Set) (Rows, error) {
	if rows, err := e.tryFairShare(spread, targets); rows != nil || err != nil {
		return rows, err
	}
	rows, err := e.combine(spread, targets)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (e *execution) combine(spread *planner.Spread, targets mapping.Set) (*combinedRows, error) {
	script, want := e.query.Script, e.st.Program.Description
	if e.prefix != nil && !e.session.Settings().PrintsExactly() {
		e.Results = allBinary // a cursor may have to give its rows in another format
	}
	formats := e.Results
	if script.Merge != nil {
		formats = make(wire.Formats, len(want.Columns)+len(spread.Order))
		for i := range formats {
			if formats[i] = wire.Binary; i < len(want.Columns) {
				formats[i] = e.Results.Of(i)
			}
		}
	}
	if e.prefix != nil {
		e.session.OpenBlock()
		e.Page = 1
	}
	streams, err := e.scatter(targets, e.Page, e.session.Conn, func(db mapping.Database) (backend.Request, error) {
		r, err := e.request(db, script.Final)
		r.BindOnly, r.FewRows = e.prefix != nil, script.Merge != nil && spread.Limit != nil
		if r.Results = formats; !script.Clock && script.Steps == nil {
			r.Plan = e.planKey(r.Params == nil)
		}
		return r, err
	})
	if err != nil {
		return nil, err
	}
	rows := &combinedRows{exec: e, streams: streams, limit: noLimit}
	if spread.Limit != nil {
		rows.limit = e.limits[spread.Limit.Index]
	}
	if script.Merge == nil && e.Page == 0 {
		rows.appended = newAppended(streams, want)
		rows.source = rows.appended
		return rows, nil
	}
	for _, s := range streams {
		if err := s.start(want, len(spread.Order)); err != nil {
			return nil, err
		}
	}
	if script.Merge == nil {
		rows.source = &chained{streams}
	} else {
		rows.source = e.merged(streams, len(want.Columns))
	}
	return rows, nil
}

// combinedRows is the rows of several streams, with OFFSET and LIMIT applied.
type combinedRows struct {
	exec     *execution
	source   merge.Source
	streams  []*stream
	appended *appended // the source, if that is what it is
	limit    limit
	given    int64
}

func (c *combinedRows) Columns() []wire.Column { return c.exec.st.Program.Description.Columns }

func (c *combinedRows) Next() (wire.Frame, error) {
	for c.given < c.limit.count {
		row, err := c.source.Next()
		if row == nil || err != nil {
			return nil, err
		}
		if c.limit.offset == 0 {
			c.given++
			return row, nil
		}
		c.limit.offset--
	}
	return nil, c.drain()
}

// drain drops the rows that are left. Each target sends no more than LIMIT and OFFSET together.
func (c *combinedRows) drain() error {
	if c.appended != nil {
		return drain(c.appended)
	}
	for _, s := range c.streams {
		if err := s.drain(); err != nil {
			return err
		}
	}
	return nil
}

func (c *combinedRows) Tag() []byte { return countTag("SELECT", c.given) }

func (c *combinedRows) Close() {
	if c.appended != nil {
		c.appended.stop()
	}
	for _, s := range c.streams {
		s.Close()
	}
	c.exec.release()
}

// chained gives the rows of paged streams, one stream after another.
type chained struct{ streams []*stream }

func (t *chained) Next() (wire.Frame, error) {
	for ; len(t.streams) > 0; t.streams = t.streams[1:] {
		if row, err := t.streams[0].Next(); row != nil || err != nil {
			return row, err
		}
	}
	return nil, nil
}

// appended gives the rows of several streams as they arrive. A stream whose rows are not taken fills its socket, and waits.
//
// A goroutine waits on each stream that has nothing buffered, and owns that stream until it has sent it to woken.
type appended struct {
	want    *wire.Description
	current *stream
	waiting []*stream
	woken   chan *stream
}

func newAppended(streams []*stream, want *wire.Description) *appended {
	a := &appended{want: want, woken: make(chan *stream, len(streams))}
	if len(streams) == 1 {
		a.current = streams[0]
		return a
	}
	for _, s := range streams {
		a.await(s)
	}
	return a
}

func (a *appended) await(s *stream) {
	a.waiting = append(a.waiting, s)
	go func() {
		s.conn.Wait()
		a.woken <- s
	}()
}

func (a *appended) wake() {
	a.current = <-a.woken
	a.waiting = slices.DeleteFunc(a.waiting, func(s *stream) bool { return s == a.current })
}

func (a *appended) Next() (wire.Frame, error) {
	for {
		if a.current != nil && len(a.waiting) > 0 && !a.current.ready() {
			a.await(a.current)
			a.current = nil
		}
		if a.current == nil {
			if len(a.waiting) == 0 {
				return nil, nil
			}
			a.wake()
		}
		switch frame, err := a.current.Next(); {
		case err != nil:
			return nil, err
		case frame == nil:
			a.current = nil
		case frame.Type() != wire.RowDescription:
			return frame, nil
		case a.want != nil:
			if err := a.current.describe(frame, a.want, 0); err != nil {
				return nil, err
			}
		}
	}
}

// stop ends the goroutines, by cancelling what they wait for.
func (a *appended) stop() {
	for _, s := range a.waiting {
		s.conn.Cancel()
	}
	for len(a.waiting) > 0 {
		a.wake()
	}
}
