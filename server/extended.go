package server

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// MaxPrepared bounds a client's prepared statements, and its portals.
const MaxPrepared = 20000

// A statement is one that Parse made. The router keeps it, and a database prepares it only when it runs there.
type statement struct{ executor.Statement }

// A portal is a statement with its parameters. It lasts until its transaction ends.
type portal struct {
	statement *statement
	options   executor.Options
	rows      executor.Rows // nil unless it is suspended
	// tag is set once it has run to its end.
	tag []byte
	// cursor is true if it serves one message about a cursor.
	cursor bool
}

func (c *client) parse(frame wire.Frame) error {
	fields := frame.Fields()
	name, text := string(fields.CString()), bytes.Clone(fields.CString())
	st := &statement{executor.Statement{Declared: fields.OIDs(nil), Named: name != ""}}
	if !fields.Complete() {
		return errMalformed
	}
	if st.Named {
		st.Since = time.Now()
	} else {
		delete(c.statements, name)
	}
	if err := c.executor.Scan(&st.Statement, text); err != nil {
		return err
	}
	if err := c.executor.Prepare(&st.Statement); err != nil {
		return err
	}
	if st.Program.Unparsed {
		if _, err := c.executor.Describe(&st.Statement); err != nil {
			return err
		}
	}
	switch {
	case c.statements[name] != nil:
		return sqlerr.New(pgerrcode.DuplicatePreparedStatement, fmt.Sprintf("prepared statement %q already exists", name), "")
	case len(c.statements) >= MaxPrepared:
		return errTooMany("prepared statements")
	case c.statements == nil:
		c.statements = map[string]*statement{}
	}
	c.statements[name] = st
	c.out.Empty(wire.ParseComplete)
	return nil
}

func errTooMany(what string) error {
	return sqlerr.New(pgerrcode.ProgramLimitExceeded, fmt.Sprintf("a session may have %d %s at most", MaxPrepared, what),
		"Close those that are no longer needed.")
}

// Deallocate serves DEALLOCATE, which reaches the protocol's statements too.
func (c *client) Deallocate(name string) bool {
	_, known := c.statements[name]
	for each := range c.statements {
		if each != "" && (name == "" || each == name) {
			delete(c.statements, each)
		}
	}
	return known
}

// Statements serves pg_prepared_statements.
func (c *client) Statements() iter.Seq2[string, *executor.Statement] {
	return func(yield func(string, *executor.Statement) bool) {
		for name, st := range c.statements {
			if st.Named && !yield(name, &st.Statement) {
				return
			}
		}
	}
}

func (c *client) statement(name []byte) (*statement, error) {
	if st := c.statements[string(name)]; st != nil {
		return st, nil
	}
	message := fmt.Sprintf("prepared statement %q does not exist", name)
	if len(name) == 0 {
		message = "unnamed prepared statement does not exist"
	}
	return nil, sqlerr.New(pgerrcode.InvalidSQLStatementName, message, "")
}

// portal returns a portal. A cursor is one too: it stands for a FETCH of limit rows, or of all if that is zero.
func (c *client) portal(name []byte, limit int) (*portal, error) {
	if p := c.portals[string(name)]; p != nil {
		return p, nil
	}
	missing := sqlerr.New(pgerrcode.InvalidCursorName, fmt.Sprintf("portal %q does not exist", name), "")
	if len(name) == 0 || c.session.Failed() != nil {
		return nil, missing
	}
	count := "ALL"
	if limit > 0 {
		count = strconv.Itoa(limit)
	}
	p := &portal{statement: &statement{}, cursor: true}
	fetch := &p.statement.Statement
	if err := c.executor.Scan(fetch, []byte("FETCH "+count+" FROM "+quote.Ident(string(name)))); err != nil {
		return nil, err
	}
	if err := c.executor.Prepare(fetch); err != nil {
		return nil, err
	}
	d, err := c.executor.Describe(fetch)
	if err == nil && d.Columns == nil {
		return nil, missing
	}
	return p, err
}

func (c *client) bind(frame wire.Frame) error {
	fields := wire.Frame(bytes.Clone(frame)).Fields() // the parameters outlast the frame
	name, statementName := string(fields.CString()), fields.CString()
	formats := fields.Formats(nil)
	params := make([]pool.Param, min(int(fields.Uint16()), len(frame)))
	for i := range params {
		params[i].Value = fields.Value()
	}
	results := fields.Formats(nil)
	if !fields.Complete() {
		return errMalformed
	}
	st, err := c.statement(statementName)
	if err == nil {
		err = c.executor.Prepare(&st.Statement)
	}
	if err == nil {
		err = checkBind(st, statementName, formats, len(params), results)
	}
	if err != nil {
		return err
	}
	for i := range params {
		params[i].Format = formats.Of(i)
	}
	switch {
	case name == "":
		c.closePortal(name)
	case c.portals[name] != nil:
		return sqlerr.New(pgerrcode.DuplicateCursor, fmt.Sprintf("cursor %q already exists", name), "")
	case len(c.portals) >= MaxPrepared:
		return errTooMany("portals")
	}
	if c.portals == nil {
		c.portals = map[string]*portal{}
	}
	c.portals[name] = &portal{statement: st, options: executor.Options{Params: params, Results: results}}
	c.out.Empty(wire.BindComplete)
	return nil
}

func checkBind(st *statement, name []byte, formats wire.Formats, params int, results wire.Formats) error {
	violation := func(message string) error { return sqlerr.New(pgerrcode.ProtocolViolation, message, "") }
	unknown := func(format wire.Format) bool { return format > wire.Binary }
	switch d := st.Program.Description; {
	case len(formats) > 1 && len(formats) != params:
		return violation(fmt.Sprintf("bind message has %d parameter formats but %d parameters", len(formats), params))
	case d != nil && params != len(d.Params):
		return violation(fmt.Sprintf("bind message supplies %d parameters, but prepared statement %q requires %d", params, name, len(d.Params)))
	case d != nil && d.Columns != nil && len(results) > 1 && len(results) != len(d.Columns):
		return violation(fmt.Sprintf("bind message has %d result formats but query has %d columns", len(results), len(d.Columns)))
	case slices.ContainsFunc(formats, unknown), slices.ContainsFunc(results, unknown):
		return sqlerr.New(pgerrcode.InvalidParameterValue, "unsupported format code", "Use 0 for text and 1 for binary.")
	}
	return nil
}

// subject reads what Describe or Close refers to.
func subject(frame wire.Frame) (kind byte, name []byte, err error) {
	fields := frame.Fields()
	kind, name = fields.Byte(), fields.CString()
	if !fields.Complete() || kind != wire.Statement && kind != wire.Portal {
		return 0, nil, errMalformed
	}
	return kind, name, nil
}

func (c *client) describe(frame wire.Frame) error {
	kind, name, err := subject(frame)
	if err != nil {
		return err
	}
	p := &portal{}
	if kind == wire.Portal {
		p, err = c.portal(name, 0)
	} else if p.statement, err = c.statement(name); err == nil {
		err = c.executor.Prepare(&p.statement.Statement)
	}
	if err != nil {
		return err
	}
	d, err := c.executor.Describe(&p.statement.Statement)
	switch results := p.options.Results; {
	case err != nil:
		return err
	case len(results) > 1 && d.Columns != nil && len(results) != len(d.Columns):
		return errMalformed
	case kind == wire.Statement:
		c.out.Begin(wire.ParameterDescription).OIDs(d.Params).End()
	}
	c.out.Columns(d.Columns, p.options.Results)
	return nil
}

func (c *client) execute(frame wire.Frame) error {
	fields := frame.Fields()
	name, limit := fields.CString(), max(int(int32(fields.Uint32())), 0)
	if !fields.Complete() {
		return errMalformed
	}
	p, err := c.portal(name, limit)
	switch {
	case err != nil:
		return err
	case p.tag != nil && !bytes.HasPrefix(p.tag, selectTag):
		return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, fmt.Sprintf("portal %q cannot be run", name), "")
	case p.tag != nil:
		c.complete(countedTag(p.tag, 0))
		return nil
	case p.rows != nil:
		err = c.session.Failed()
	case p.cursor:
		return c.executeCursor(p, limit)
	default:
		err = c.start(p, limit)
	}
	if err != nil {
		return err
	}
	if p.rows.Columns() == nil { // COPY cannot be suspended
		limit = 0
	}
	sent, ended, err := c.sendRows(p.rows, limit)
	if !ended {
		c.out.Empty(wire.PortalSuspended)
		return nil
	}
	if p.tag = append([]byte{}, p.rows.Tag()...); p.options.Page > 0 && p.rows.Columns() != nil {
		p.tag = countedTag(p.tag, sent)
	}
	p.close()
	if err == nil && p.options.Alone { // Sync is next, so the client cannot tell that the commit came a moment early
		err = c.commit()
	}
	if err == nil {
		c.complete(p.tag)
	}
	return err
}

func (c *client) executeCursor(p *portal, limit int) error {
	if err := c.start(p, 0); err != nil {
		return err
	}
	defer p.close()
	sent, _, err := c.sendRows(p.rows, 0)
	switch {
	case err != nil:
	case sent == limit && limit > 0:
		c.out.Empty(wire.PortalSuspended)
	default:
		c.complete(countedTag(selectTag, sent))
	}
	return err
}

// startWaiting starts the queries that are bound but have not run, so that they do not see a write that comes after.
func (c *client) startWaiting() (err error) {
	const page = 256
	for name, p := range c.portals {
		if name != "" && p.rows == nil && p.tag == nil && p.statement.Program.OnlyReads() {
			p.options.Page = page
			if p.rows, err = c.executor.Open(&p.statement.Statement, p.options); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *client) start(p *portal, limit int) (err error) {
	// PostgreSQL, too, sends nothing before the client has sent Sync or Flush, so waiting for the next message costs nothing.
	next, err := c.in.Peek()
	if err != nil {
		return err
	}
	if d := p.statement.Program.Description; d == nil || d.Columns != nil {
		p.options.Page = limit
	}
	p.options.Alone = next.Type() == wire.Sync && p.options.Page == 0
	p.rows, err = c.open(&p.statement.Statement, p.options)
	return err
}

var selectTag = []byte("SELECT ")

// countedTag returns a tag with the count of the rows that this Execute gave, if it has a count.
func countedTag(tag []byte, count int) []byte {
	if space := bytes.LastIndexByte(tag, ' '); space >= 0 {
		return strconv.AppendInt(tag[:space+1:space+1], int64(count), 10)
	}
	return tag
}

func (c *client) close(frame wire.Frame) error {
	kind, name, err := subject(frame)
	if err != nil {
		return err
	}
	if kind == wire.Portal {
		c.closePortal(string(name))
	} else {
		delete(c.statements, string(name))
	}
	c.out.Empty(wire.CloseComplete)
	return nil
}

func (p *portal) close() {
	if p.rows != nil {
		p.rows.Close()
		p.rows = nil
	}
}

func (c *client) closePortal(name string) {
	if p := c.portals[name]; p != nil {
		p.close()
		delete(c.portals, name)
	}
}

func (c *client) closePortals() {
	for _, p := range c.portals {
		p.close()
	}
	clear(c.portals)
}
