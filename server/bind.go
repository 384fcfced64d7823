package server

import (
	"slices"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/wire"
)

// bind handles Bind. It makes the checks in PostgreSQL's order, so that a message with several faults gets the same error.
func (c *client) bind(frame wire.Frame) error {
	p := c.newPortal()
	statementName, ok := p.decodeBind(frame)
	if !ok {
		return errMalformed
	}
	var err error
	if p.statement, err = c.statement(statementName); err != nil {
		return err
	}
	if formats, params := len(p.formats), len(p.options.Params); formats > 1 && formats != params {
		return errProtocol("bind message has %d parameter formats but %d parameters", formats, params)
	}
	if err := c.checkBind(p, statementName); err != nil {
		return err
	}
	if err := c.makeRoomFor(p); err != nil {
		return err
	}
	if slices.ContainsFunc(p.formats, unknownFormat) || slices.ContainsFunc(p.options.Results, unknownFormat) {
		return errFormatCode
	}
	if c.session.HasSavepoint() {
		p.mark = c.session.Mark()
	}
	if c.portals == nil {
		c.portals = map[string]*portal{}
	}
	c.portals[p.name] = p
	c.portalBytes += p.size
	c.unchecked.portal, c.unchecked.bound = p, c.out.Mark()
	c.out.Empty(wire.BindComplete)
	return nil
}

// decodeBind fills a new portal from a Bind message, and reports whether that is well formed.
func (p *portal) decodeBind(frame wire.Frame) (statementName []byte, ok bool) {
	p.message = append(p.message, frame...) // the parameters outlast the frame
	fields := p.message.Fields()
	p.name = string(p.client.decode(fields.CString()))
	statementName = p.client.decode(fields.CString())
	formats, params := readParams(&fields, len(frame), p.formats, p.options.Params)
	p.formats = formats
	p.options = executor.Options{Params: params, Results: fields.Formats(p.options.Results[:0])}
	return statementName, fields.Complete()
}

// makeRoomFor closes the unnamed portal for a new one. A named one needs a free name, and must stay within the limits.
func (c *client) makeRoomFor(p *portal) error {
	size := len(p.message) + p.statement.Size() // a portal keeps its statement alive, even after Close
	switch {
	case p.name == "":
		c.closePortal("")
	case c.portals[p.name] != nil || c.executor.HasCursor(p.name):
		return executor.ErrDuplicateCursor(p.name)
	case len(c.portals) >= MaxPrepared || c.portalBytes+size > MaxPreparedSize:
		return errTooMany("portals")
	default:
		p.size = size
	}
	return nil
}

// checkBind prepares a portal's statement, and requires the numbers of parameters and formats to be right for it.
func (c *client) checkBind(p *portal, statementName []byte) error {
	st := p.statement
	params, results := len(p.options.Params), len(p.options.Results)
	if st.Program == nil { // SQL's PREPARE made it
		if err := c.executor.Prepare(st); err != nil {
			return err
		}
	}
	d := st.Known()
	if params != len(d.Params) {
		return errProtocol("bind message supplies %d parameters, but prepared statement %q requires %d",
			params, statementName, len(d.Params))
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

// readParams reads the parameters' formats and values from a Bind or a FunctionCall of the given size.
// It reuses the memory of formats and params.
func readParams(fields *wire.Fields, size int, formats wire.Formats, params []backend.Param) (wire.Formats, []backend.Param) {
	formats = fields.Formats(formats[:0])
	count := min(int(fields.Uint16()), size)
	params = slices.Grow(params[:0], count)[:count]
	clear(params)
	for i := range params {
		params[i].Value = fields.Value()
		if len(formats) == 1 || i < len(formats) {
			params[i].Format = formats.Of(i)
		}
	}
	return formats, params
}

func unknownFormat(format wire.Format) bool { return format > wire.Binary }
