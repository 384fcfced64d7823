package server

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

func errProtocol(format string, args ...any) error {
	return sqlerr.New(pgerrcode.ProtocolViolation, fmt.Sprintf(format, args...), "")
}

var errFormatCode = sqlerr.New(pgerrcode.InvalidParameterValue, "unsupported format code", "Use 0 for text and 1 for binary.")

// readParams reads the counted lists of formats and of values that Bind and FunctionCall have.
// It reuses the memory of two earlier lists.
func readParams(fields *wire.Fields, size int, formats wire.Formats, params []backend.Param) (wire.Formats, []backend.Param) {
	formats = fields.Formats(formats[:0])
	count := min(int(fields.Uint16()), size)
	params = slices.Grow(params[:0], count)[:count]
	clear(params)
	for i := range params {
		if params[i].Value = fields.Value(); len(formats) == 1 || i < len(formats) {
			params[i].Format = formats.Of(i)
		}
	}
	return formats, params
}

func unknownFormat(format wire.Format) bool { return format > wire.Binary }

func (c *client) bind(frame wire.Frame) error {
	p := c.newPortal()
	p.message = append(p.message, frame...) // the parameters outlast the frame
	fields := p.message.Fields()
	name, statementName := string(c.decode(fields.CString())), c.decode(fields.CString())
	formats, params := readParams(&fields, len(frame), p.formats, p.options.Params)
	results := fields.Formats(p.options.Results[:0])
	if !fields.Complete() {
		return errMalformed
	}
	st, err := c.statement(statementName)
	if err != nil {
		return err
	}
	if len(formats) > 1 && len(formats) != len(params) {
		return errProtocol("bind message has %d parameter formats but %d parameters", len(formats), len(params))
	}
	p.name, p.statement, p.formats, p.options = name, st, formats, executor.Options{Params: params, Results: results}
	if err := c.checkBind(p, statementName); err != nil {
		return err
	}
	switch {
	case name == "":
		c.closePortal(name)
	case c.portals[name] != nil || c.executor.HasCursor(name):
		return executor.ErrDuplicateCursor(name)
	case len(c.portals) >= MaxPrepared || c.portalBytes+len(frame)+st.Size() > MaxPreparedSize:
		return errTooMany("portals")
	default:
		p.size = len(frame) + st.Size() // it keeps its statement, even one that is closed
	}
	if slices.ContainsFunc(formats, unknownFormat) || slices.ContainsFunc(results, unknownFormat) {
		return errFormatCode
	}
	if c.session.HasSavepoint() {
		p.mark = c.session.Mark()
	}
	if c.portals == nil {
		c.portals = map[string]*portal{}
	}
	c.portals[name], c.portalBytes = p, c.portalBytes+p.size
	c.unchecked.portal, c.unchecked.bound = p, c.out.Mark()
	c.out.Empty(wire.BindComplete)
	return nil
}

// checkBind prepares a portal's statement, and requires the numbers of parameters and formats to be right for it.
func (c *client) checkBind(p *portal, statementName []byte) error {
	st, params, results := p.statement, len(p.options.Params), len(p.options.Results)
	if st.Program == nil { // SQL's PREPARE made it
		if err := c.executor.Prepare(st); err != nil {
			return err
		}
	}
	d := st.Known()
	if params != len(d.Params) {
		return errProtocol("bind message supplies %d parameters, but prepared statement %q requires %d", params, statementName, len(d.Params))
	}
	if err := c.executor.Prepare(st); err != nil {
		return err
	}
	if _, empty := st.Program.Action.(*compiler.Empty); empty {
		return c.session.Failed()
	}
	if d.Columns != nil && results > 1 && results != len(d.Columns) {
		return errResultFormats(results, d)
	}
	return nil
}

func errResultFormats(formats int, d wire.Description) error {
	return errProtocol("bind message has %d result formats but query has %d columns", formats, len(d.Columns))
}

// readObjectName reads what Describe or Close refers to.
func (c *client) readObjectName(frame wire.Frame) (kind byte, name []byte, err error) {
	fields := frame.Fields()
	kind, name = fields.Byte(), c.decode(fields.CString())
	if !fields.Complete() || kind != wire.Statement && kind != wire.Portal {
		return 0, nil, errMalformed
	}
	return kind, name, nil
}

func (c *client) describe(frame wire.Frame) error {
	kind, name, err := c.readObjectName(frame)
	if err != nil {
		return err
	}
	if kind == wire.Statement {
		return c.describeStatement(name)
	}
	p := c.portals[string(name)]
	if p == nil {
		if p, err = c.cursor(name, 0); err != nil {
			return err
		}
	}
	d, err := c.executor.Describe(p.statement)
	switch results := p.options.Results; {
	case err != nil:
		return err
	case d.Columns == nil:
	case c.session.Failed() != nil:
		return c.session.Failed()
	case len(results) > 1 && len(results) != len(d.Columns):
		return errResultFormats(len(results), d)
	}
	c.out.Columns(d.Columns, p.options.Results)
	return nil
}

func (c *client) execute(frame wire.Frame) error {
	fields := frame.Fields()
	name, limit := c.decode(fields.CString()), max(int(int32(fields.Uint32())), 0)
	if !fields.Complete() {
		return errMalformed
	}
	p := c.portals[string(name)]
	if p == nil {
		return c.timed(new(stats.Run), func() error { return c.executeCursor(name, limit) })
	}
	_, empty := p.statement.Program.Action.(*compiler.Empty)
	switch failed := c.session.Failed(); {
	case empty:
		c.complete(nil)
	case failed != nil && p.state != portalBound:
		return failed
	case p.state == portalFinished:
		return executor.ErrCannotRun(p.name)
	case p.state == portalExhausted:
		c.complete(wire.WithTagCount(p.tag, 0))
	default:
		u := c.unchecked
		c.unchecked = unchecked{}
		err := c.timed(&p.run, func() error { return c.run(p, limit) })
		if err != nil && p.read == 0 {
			c.retract(u, err)
		}
		return c.withPosition(err, p.statement)
	}
	return nil
}

// run sends up to limit more of a portal's rows, or all if that is zero.
func (c *client) run(p *portal, limit int) error {
	c.executor.Identify(p.statement)
	if p.state == portalBound {
		page := limit
		if d := p.statement.Program.Description; d != nil && d.Columns == nil {
			page = 0
		}
		p.options.Alone = page == 0 && c.syncFollows(p.statement)
		if err := p.start(page); err != nil {
			return err
		}
	}
	if p.rows.Columns() == nil { // COPY cannot be suspended
		limit = 0
	}
	sent, ended, err := c.sendRows(p.rows, limit)
	if p.read += int64(sent); !ended {
		c.out.Empty(wire.PortalSuspended)
		return nil
	}
	if p.end(err); p.options.Page > 0 && p.state == portalExhausted {
		p.tag = wire.WithTagCount(p.tag, int64(sent))
	}
	if err == nil && p.options.Alone { // the client cannot tell that the commit came a moment early
		err = c.commit()
	}
	if err == nil {
		c.complete(p.tag)
	}
	return err
}

// syncFollows reports whether Sync ends a statement's batch right after it. It invalidates the current frame.
// PostgreSQL, too, sends nothing before the client has sent Sync or Flush, so waiting for the next message costs nothing.
func (c *client) syncFollows(st *executor.Statement) bool {
	switch st.Program.Action.(type) {
	case *compiler.Copy, *compiler.CopyIn: // these answer at once, and pass over a Sync among their data
		return false
	}
	next, err := c.in.Peek()
	return err == nil && next.Type() == wire.Sync // the loop meets any error again
}

func (c *client) executeCursor(name []byte, limit int) error {
	p, err := c.cursor(name, limit)
	if err == nil {
		err = p.start(0)
	}
	if err != nil {
		return err
	}
	defer p.stop()
	sent, _, err := c.sendRows(p.rows, 0)
	switch {
	case err != nil:
	case sent == limit && limit > 0:
		c.out.Empty(wire.PortalSuspended)
	default:
		c.complete(fmt.Appendf(nil, "SELECT %d", sent))
	}
	return err
}

func (c *client) close(frame wire.Frame) error {
	switch kind, name, err := c.readObjectName(frame); {
	case err != nil:
		return err
	case kind == wire.Portal && !c.closePortal(string(name)):
		c.executor.CloseCursor(string(name))
	case kind == wire.Statement && !c.closeStatement(string(name)):
		c.executor.ClosePrepared(string(name))
	}
	c.out.Empty(wire.CloseComplete)
	return nil
}
