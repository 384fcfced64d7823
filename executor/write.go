package executor

import (
	"bytes"
	"cmp"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

var errKeyUnread = sqlerr.Unsupported("the router cannot read a new row's distribution key",
	"Give it as a constant or a parameter of the column's type.")

// deal reads the key that precedes a gathered row's values, and returns the row's target.
func (e *execution) deal(g *planner.Gather, record *wire.Fields) (mapping.Database, error) {
	d := g.Deal.Distribution
	var to mapping.Database
	switch {
	case d.Method == mapping.RoundRobin:
		to = e.engine.nextRoundRobin(d.Targets)
	case g.Deal.TypeName == "":
		to = d.Place(nil)
	default:
		mark := len(e.arena)
		value := rawValue{format: wire.Binary, oid: record.Uint32(), bytes: record.Value()}
		key, ok := e.encodeKey(&planner.Value{Family: d.Family}, value)
		if !ok {
			return 0, cmp.Or[error](e.err, errKeyUnread)
		}
		to = d.Place(key)
		e.arena = e.arena[:mark]
	}
	if e.dealt == nil {
		e.dealt = map[*planner.Gather][]mapping.Database{}
	}
	e.dealt[g] = append(e.dealt[g], to)
	return to, nil
}

// targetsOfRows returns the target of each of a write's new rows, or nil if it is not divided by rows.
func (e *execution) targetsOfRows(w *planner.Write) ([]mapping.Database, error) {
	targets := e.dealt[w.Dealt]
	for i, row := range w.Rows {
		if row == nil {
			targets = append(targets, e.engine.nextRoundRobin(w.Table.Distribution.Targets))
			continue
		}
		to, known := w.PlaceRow(i, e)
		if !known {
			return nil, cmp.Or[error](e.err, errKeyUnread)
		}
		targets = append(targets, to)
	}
	return targets, nil
}

// A writeStep is a write that is to run on several databases: the statement itself, or one of its CTEs.
type writeStep struct {
	// plan is nil if it runs on one database.
	plan *planner.Write
	sql  *parser.Template
	// rows is set if each target is to get only its own rows of the VALUES.
	rows *parser.RowTemplate
	opts Options
	// want is what the client has been told that it returns, if the client is to see that.
	want *wire.Description
}

// startWrite starts a write on its databases, or on those of them that get new rows.
func (e *execution) startWrite(step writeStep, dbs mapping.Set) (c *writeRows, err error) {
	c = &writeRows{exec: e}
	if w := step.plan; w != nil {
		c.table = w.Table
		if c.order, err = e.targetsOfRows(w); err != nil {
			return nil, err
		}
		switch {
		case w.Everywhere:
		case c.order != nil:
			dbs = mapping.SetOf(c.order...)
		case w.Dealt != nil: // there are no rows, and one target gives the tag
			dbs = mapping.SetOf(e.choose(dbs, mapping.Set{}))
		}
	}
	c.streams, err = e.scatter(dbs, step.opts.Page, e.connFor, func(db mapping.Database) (backend.Request, error) {
		sql := step.sql
		if step.rows != nil {
			sql = step.rows.With(func(row int) bool { return c.order[row] == db })
		}
		r, err := e.request(db, sql)
		r.Results = step.opts.Results
		return r, err
	})
	if err != nil {
		return nil, err
	}
	for i, s := range c.streams {
		if i > 0 && c.copies() { // it would repeat the first copy's notices
			s.conn.Mute()
		}
		if err := s.start(step.want, 0); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// write runs the statement itself on several targets.
func (e *execution) write(w *planner.Write, dbs mapping.Set) (Rows, error) {
	script := e.query.Script
	c, err := e.startWrite(writeStep{plan: w, sql: script.Final, rows: script.Rows, opts: e.Options, want: e.st.Program.Description}, dbs)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// gatherWrite runs a CTE that changes rows, and gathers what it returns.
func (e *execution) gatherWrite(step *rewrite.Step, dbs mapping.Set, columns [][]*array) error {
	c, err := e.startWrite(writeStep{plan: step.Write, sql: step.Packed, rows: step.Rows, opts: Options{Results: allBinary}}, dbs)
	for err == nil {
		var row wire.Frame
		if row, err = c.Next(); row == nil {
			break
		}
		err = e.unpack(row, c.streams[0].db, columns)
	}
	return err
}

// runWithVerb runs a write that was restated as another kind of statement, and gives it the command tag of the client's.
func (e *execution) runWithVerb(choice mapping.Set) (rows Rows, err error) {
	verb := e.query.Verb
	if choice.Empty() {
		rows, err = e.spread()
	} else {
		rows, err = e.relay(e.choose(choice, mapping.Set{}))
	}
	if err != nil {
		return nil, err
	}
	return withVerb{rows, verb}, nil
}

type withVerb struct {
	Rows
	verb string
}

func (w withVerb) Tag() []byte {
	tag := w.Rows.Tag()
	return append([]byte(w.verb), tag[max(bytes.LastIndexByte(tag, ' '), 0):]...)
}
