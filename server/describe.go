package server

import "github.com/pgshunt/pgshunt/wire"

func (c *client) describe(frame wire.Frame) error {
	kind, name, err := c.readObjectName(frame)
	if err != nil {
		return err
	}
	if kind == wire.Statement {
		return c.describeStatement(name)
	}
	return c.describePortal(name)
}

func (c *client) describePortal(name []byte) (err error) {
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

func (c *client) describeStatement(name []byte) error {
	st, err := c.statement(name)
	if err != nil {
		return err
	}
	d, err := c.executor.Redescribe(st)
	if err == nil {
		c.out.Begin(wire.ParameterDescription).OIDs(d.Params).End()
		c.out.Columns(d.Columns, nil)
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

// readObjectName reads what Describe or Close refers to.
func (c *client) readObjectName(frame wire.Frame) (kind byte, name []byte, err error) {
	fields := frame.Fields()
	kind, name = fields.Byte(), c.decode(fields.CString())
	if !fields.Complete() || kind != wire.Statement && kind != wire.Portal {
		return 0, nil, errMalformed
	}
	return kind, name, nil
}
