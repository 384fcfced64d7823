package executor

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// MaxCursors bounds a session's open cursors.
const MaxCursors = 10000

// A cursor is kept by the one database that gives its rows, or by a scroller if several do.
type cursor struct {
	*compiler.Declare
	db       mapping.Database
	scroller *scroller
	columns  []wire.Column // as home describes them

	effects   *compiler.Effects
	tables    []*planner.Table
	statement string
	created   time.Time
	mark      uint64 // its place among the savepoints
	// kept is true once it has outlived its transaction.
	kept bool
}

func (e *execution) declare(d *compiler.Declare) (Rows, error) {
	switch {
	case !d.Hold && !e.session.InBlock():
		return nil, session.ErrNeedsBlock("DECLARE CURSOR")
	case e.cursors[d.Name] != nil || e.client.Portal(d.Name) != nil:
		return nil, ErrDuplicateCursor(d.Name)
	case len(e.cursors) >= MaxCursors:
		return nil, sqlerr.New(pgerrcode.ProgramLimitExceeded, fmt.Sprintf("a session may have %d cursors at most", MaxCursors),
			"Close those that are no longer needed.")
	}
	// The format that FETCH will ask for can only be guessed.
	opts := Options{Simple: e.Simple, Params: e.Params}
	if e.Simple && d.Binary || len(e.Results) == 1 && e.Results[0] == wire.Binary {
		opts.Results = allBinary
	}
	inner := e.newExecution(e.st.inner, opts)
	inner.prefix = e.st.Text[:e.st.Inner()]
	switch plan := inner.query.Plan; {
	case plan.Locks():
		inner.cursorPortal = e.session.Charset().Lossy(d.Name)
	case !d.NoScroll && plan.Spread != nil && plan.Spread.Gathers != nil: // without SCROLL, PostgreSQL still scrolls a simple plan
		inner.prefix = scrollingDeclaration(d)
	}
	rows, err := inner.run()
	if err != nil {
		return nil, err
	}
	c := &cursor{Declare: d, columns: e.st.inner.Known().Columns, statement: string(e.st.Text), created: time.Now(), mark: e.session.Mark()}
	c.effects, c.tables = &e.st.inner.Program.Effects, e.st.inner.Program.Query().Plan.Tables
	if several, ok := rows.(*combinedRows); ok {
		c.scroller = newScroller(several, !d.NoScroll && inner.cursorPortal == "")
	} else {
		c.db = inner.relayStream.db
		rows.Close()
	}
	if e.cursors == nil {
		e.cursors = map[string]*cursor{}
	}
	e.cursors[d.Name] = c
	if d.Hold && c.scroller == nil {
		e.updatePin(c.db)
	}
	return tagOnly{[]byte("DECLARE CURSOR")}, nil
}

// scrollingDeclaration returns the start of a declaration like d, with SCROLL.
func scrollingDeclaration(d *compiler.Declare) []byte {
	kind := "SCROLL CURSOR"
	if d.Binary {
		kind = "BINARY " + kind
	}
	if d.Hold {
		kind += " WITH HOLD"
	}
	return fmt.Appendf(nil, "DECLARE %s %s FOR ", quote.Ident(d.Name), kind)
}

// updatePin keeps the connection to a database for as long as it has a held cursor.
func (x *Executor) updatePin(db mapping.Database) {
	held := false
	for _, c := range x.cursors {
		held = held || c.Hold && c.scroller == nil && c.db == db
	}
	switch {
	case x.session.Held(db) == nil:
	case db == mapping.Home: // the session asks home what pins it, once it is marked dirty
		x.session.MarkDirty(db)
	default:
		x.session.Pin(db, held)
	}
}

// dropCursors forgets the cursors that are gone, or are about to go, from their databases.
func (x *Executor) dropCursors(gone func(*cursor) bool) {
	for name, c := range x.cursors {
		if !gone(c) {
			continue
		}
		delete(x.cursors, name)
		if c.scroller != nil {
			c.scroller.Close()
		} else if c.Hold {
			x.updatePin(c.db)
		}
	}
}

// database returns the database that keeps a cursor. One that the router does not know may have been opened by code at home.
func (c *cursor) database() mapping.Database {
	if c == nil {
		return mapping.Home
	}
	return c.db
}

// cursorsDatabase returns the database that has a cursor's current row, for WHERE CURRENT OF. The set is empty if none has.
func (e *execution) cursorsDatabase(name string) (mapping.Set, error) {
	switch c := e.cursors[name]; {
	case c == nil:
		return mapping.Set{}, sqlerr.New(pgerrcode.InvalidCursorName, fmt.Sprintf("cursor %q does not exist", name), "")
	case c.scroller == nil:
		return mapping.SetOf(c.db), nil
	case !c.scroller.OnRow():
		return mapping.Set{}, sqlerr.New(pgerrcode.InvalidCursorState, fmt.Sprintf("cursor %q is not positioned on a row", name), "")
	default:
		return c.scroller.currentDatabase(), nil
	}
}

func (e *execution) fetch(f *compiler.Fetch) (Rows, error) {
	if p := e.client.Portal(f.Name); p != nil {
		return e.fetchPortal(p, f)
	}
	c := e.cursors[f.Name]
	if c != nil && c.scroller == nil && c.effects.ChangesSession { // its functions run only now
		if err := e.session.NoteCode(c.db, &c.effects.Traces); err != nil {
			return nil, err
		}
	}
	if c == nil || c.scroller == nil {
		rows, err := e.relayText(c.database())
		for i := 0; err == nil && c != nil && i < min(len(c.columns), len(rows.Columns())); i++ {
			column := &rows.Columns()[i]
			column.Table, column.Attribute = c.columns[i].Table, c.columns[i].Attribute
		}
		return rows, err
	}
	results := e.Results
	if e.Simple && c.Binary {
		results = allBinary
	}
	e.release()
	return c.scroller.fetch(f, results)
}

func (e *execution) closeCursor(action *compiler.Close) (rows Rows, err error) {
	x, c := e.Executor, e.cursors[action.Name]
	switch p := x.client.Portal(action.Name); {
	case p != nil && action.Name != "":
		p.Close()
		rows = tagOnly{[]byte("CLOSE CURSOR")}
	case action.Name == "":
		if err := x.closeAllCursors(); err != nil {
			return nil, err
		}
		fallthrough
	case c == nil || c.scroller == nil:
		rows, err = discardRows(e.relayText(c.database()))
	default:
		rows = tagOnly{[]byte("CLOSE CURSOR")}
	}
	if err == nil {
		x.dropCursors(func(other *cursor) bool { return other == c })
	}
	return rows, err
}

// closeAllCursors closes the session's cursors, but for those at home, which the caller closes.
func (x *Executor) closeAllCursors() error {
	x.client.ClosePortals(0)
	for name, c := range x.cursors {
		if c.db == mapping.Home {
			continue
		}
		conn, err := x.session.Conn(c.db)
		if err == nil {
			err = conn.Do(backend.Command("CLOSE " + quote.Ident(name)))
		}
		if err != nil {
			return err
		}
	}
	x.Close()
	return nil
}

func (x *Executor) describeFetch(st *Statement, f *compiler.Fetch) (wire.Description, error) {
	d := wire.Description{Params: st.Declared}
	switch c, p := x.cursors[f.Name], x.client.Portal(f.Name); {
	case f.Moves:
	case p != nil:
		d.Columns, _ = p.Result()
	case c != nil:
		d.Columns = c.columns
	default:
		return homeCatalog{x.session}.Describe(st.Text, st.Declared)
	}
	return d, nil
}

// listCursors returns the session's cursors as JSON, with the columns of pg_cursors.
func (x *Executor) listCursors() []byte {
	type row struct {
		Name       string    `json:"name"`
		Statement  string    `json:"statement"`
		Holdable   bool      `json:"is_holdable"`
		Binary     bool      `json:"is_binary"`
		Scrollable bool      `json:"is_scrollable"`
		Created    time.Time `json:"creation_time"`
	}
	rows := []row{}
	for _, c := range x.cursors {
		rows = append(rows, row{
			Name: c.Name, Statement: c.statement, Holdable: c.Hold, Binary: c.Binary, Scrollable: !c.NoScroll, Created: c.created,
		})
	}
	slices.SortFunc(rows, func(a, b row) int { return a.Created.Compare(b.Created) })
	return backend.JSON(rows)
}
