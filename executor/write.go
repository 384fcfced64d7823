package executor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

var errKeyUnread = sqlerr.Unsupported("the router cannot read a new row's distribution key", "Give it as a constant or a parameter of the column's type.")

func (e *execution) takeCopyLocks() error {
	for _, lock := range e.query.Plan.CopyLocks {
		e.session.OpenBlock()
		if err := e.lockCopies(lock); err != nil {
			return err
		}
	}
	return nil
}

// serializeWrite has the statements that change a table's rows on several targets, and are their own transaction, run one after another.
// Two that each got to a different target first would deadlock. Such a statement waits before it holds anything, so the turn itself cannot.
func (e *execution) serializeWrite(w *planner.Write) error {
	if w == nil || w.Table.Distribution == nil || w.Table.Source.Query.Node.GetInsertStmt() != nil {
		return nil
	}
	conn, err := e.session.Conn(w.Table.Candidates.Prefer(e.session.Layout.Up).Nth(0))
	if err == nil {
		_, err = conn.Call("SELECT pg_catalog.pg_advisory_xact_lock(x'7475726e'::integer, $1)", binary.BigEndian.AppendUint32(nil, w.Table.Source.Table.OID))
	}
	return err
}

// nextRoundRobin returns the target for the next row of a round-robin table.
func (e *Engine) nextRoundRobin(targets mapping.Set) mapping.Database {
	return targets.Nth(int(e.roundRobin.Add(1) % uint64(targets.Len())))
}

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
		key, ok := e.key(&planner.Value{Family: d.Family}, rawValue{wire.Binary, record.Uint32(), record.Value()})
		if !ok {
			return 0, cmp.Or[error](e.err, errKeyUnread)
		}
		to, e.arena = d.Place(key), e.arena[:mark]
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

// change starts a write on its databases, or on those of them that get new rows.
func (e *execution) change(w *planner.Write, dbs mapping.Set, sql *parser.Template, rows *parser.RowTemplate, opts Options, want *wire.Description) (*writeRows, error) {
	c := &writeRows{exec: e}
	if w != nil {
		var err error
		if c.order, err = e.targetsOfRows(w); err != nil {
			return nil, err
		}
		switch c.table = w.Table; {
		case w.Everywhere:
		case c.order != nil:
			dbs = mapping.SetOf(c.order...)
		case w.Dealt != nil:
			dbs = mapping.SetOf(e.choose(dbs, mapping.Set{}))
		}
	}
	var err error
	c.streams, err = e.scatter(dbs, opts.Page, e.connFor, func(db mapping.Database) (backend.Request, error) {
		if rows != nil {
			sql = rows.With(func(row int) bool { return c.order[row] == db })
		}
		r, err := e.request(db, sql)
		r.Results = opts.Results
		return r, err
	})
	for i := 0; i < len(c.streams) && err == nil; i++ {
		if i > 0 && c.copies() { // it would repeat the first copy's notices
			c.streams[i].conn.Mute()
		}
		err = c.streams[i].start(want, 0)
	}
	return c, err
}

// write runs the statement itself on several targets.
func (e *execution) write(w *planner.Write, dbs mapping.Set) (Rows, error) {
	c, err := e.change(w, dbs, e.query.Script.Final, e.query.Script.Rows, e.Options, e.st.Program.Description)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// gatherWrite runs a CTE that changes rows, and gathers what it returns.
func (e *execution) gatherWrite(step *rewrite.Step, dbs mapping.Set, columns [][]*array) error {
	c, err := e.change(step.Write, dbs, step.Packed, step.Rows, Options{Results: allBinary}, nil)
	for err == nil {
		var row wire.Frame
		if row, err = c.Next(); row == nil {
			break
		}
		err = e.unpack(row, c.streams[0].db, columns)
	}
	return err
}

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

// retagged runs a statement that was restated as one of another kind.
func (e *execution) retagged(choice mapping.Set) (rows Rows, err error) {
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
