package executor

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor/merge"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/wire"
)

// fanOut runs a query on several targets, and appends or merges their rows.
func (e *execution) fanOut(spread *planner.Spread, targets mapping.Set) (Rows, error) {
	if rows, handled, err := e.tryFairShare(spread, targets); handled {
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
			formats[i] = wire.Binary
			if i < len(want.Columns) {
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
		r.Results = formats
		r.BindOnly = e.prefix != nil
		r.FewRows = script.Merge != nil && spread.Limit != nil
		if !script.Clock && script.Steps == nil {
			r.Plan = e.planKey()
			if r.Params == nil { // its text has all the values, so one plan suits each run
				r.Plan = e.automaticPlanKey()
			}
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
		rows.source = &chainedStreams{streams}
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
	appended *appendedStreams // the source, if that is what it is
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
