package server

import (
	"strconv"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

// A portal is a statement with its parameters. It lasts until its transaction ends or rolls back to an earlier savepoint.
type portal struct {
	client    *client
	name      string
	statement *executor.Statement
	options   executor.Options
	message   wire.Frame // its Bind
	formats   wire.Formats
	size      int    // counted against MaxPreparedSize
	mark      uint64 // session.Mark at its Bind, or zero if there was no savepoint

	state portalState
	run   stats.Run
	rows  executor.Rows // while it is suspended
	read  int64         // rows given so far
	tag   []byte        // set once its rows have ended
}

type portalState uint8

const (
	portalBound     portalState = iota
	portalSuspended             // it has started, and may have more rows
	portalExhausted             // it has given all its rows
	portalFinished              // it cannot run again: it gives no rows, or it failed
)

// newPortal returns an empty portal, with the memory of the last one closed.
func (c *client) newPortal() *portal {
	p := c.sparePortal
	c.sparePortal = nil
	if p == nil {
		return &portal{client: c}
	}
	*p = portal{client: c, message: p.message[:0], formats: p.formats, options: p.options, tag: p.tag}
	return p
}

// start runs the statement, as far as its first rows. A page of zero means that all will be read at once.
func (p *portal) start(page int) (err error) {
	p.state, p.options.Page = portalFinished, page
	if p.rows, err = p.client.open(p.statement, p.options); err != nil {
		p.rows = nil
		return err
	}
	p.state = portalSuspended
	return nil
}

// end closes the rows, which have ended or failed.
func (p *portal) end(err error) {
	p.tag = append(p.tag[:0], p.rows.Tag()...)
	givesRows := p.rows.Columns() != nil
	p.stop()
	if err == nil && givesRows {
		p.state = portalExhausted
	}
}

func (p *portal) stop() {
	p.state = portalFinished
	if p.rows != nil {
		p.rows.Close()
		p.rows = nil
	}
}

// Portal returns the named portal, or nil. FETCH, MOVE and CLOSE use it through executor.Portal.
func (c *client) Portal(name string) executor.Portal {
	if p := c.portals[name]; p != nil {
		return p
	}
	return nil
}

func (p *portal) Result() ([]wire.Column, wire.Formats) {
	if !p.statement.IsQuery() || p.state == portalFinished {
		return nil, nil
	}
	return p.statement.Program.Description.Columns, p.options.Results
}

func (p *portal) Position() (read int64, ended bool) { return p.read, p.state == portalExhausted }

func (p *portal) Next() (wire.Frame, error) {
	if p.state == portalBound {
		if err := p.start(1); err != nil {
			return nil, err
		}
	}
	row, err := p.rows.Next()
	if row == nil || err != nil {
		p.end(err)
		return nil, err
	}
	p.read++
	return row, nil
}

func (p *portal) Close() {
	p.stop()
	p.client.portalBytes -= p.size
	delete(p.client.portals, p.name)
	if p.statement.IsQuery() && cap(p.message) <= readBufferSize {
		p.client.sparePortal = p
	}
}

// ClosePortals closes the portals that were made since a mark.
func (c *client) ClosePortals(since uint64) {
	for _, p := range c.portals {
		if p.mark >= since {
			p.Close()
		}
	}
}

func (c *client) closePortal(name string) bool {
	p := c.portals[name]
	if p != nil {
		p.Close()
	}
	return p != nil
}

// startBoundPortals starts the queries that are bound but have not run.
func (c *client) startBoundPortals() error {
	for _, p := range c.portals {
		if p.state == portalBound && p.statement.Program.OnlyReads() {
			if err := p.start(1); err != nil {
				return err
			}
		}
	}
	return nil
}

// cursor returns a temporary portal by which Describe or Execute can use a cursor made by DECLARE.
// It fetches limit rows, or all if that is zero.
func (c *client) cursor(name []byte, limit int) (*portal, error) {
	if failed := c.session.Failed(); len(name) == 0 || failed != nil && !c.executor.HasCursor(string(name)) {
		return nil, errNoPortal(name)
	}
	count := "ALL"
	if limit > 0 {
		count = strconv.Itoa(limit)
	}
	p := &portal{client: c, statement: &executor.Statement{}}
	if err := c.executor.Scan(p.statement, []byte("FETCH "+count+" FROM "+quote.Ident(string(name)))); err != nil {
		return nil, err
	}
	if err := c.executor.Prepare(p.statement); err != nil {
		return nil, err
	}
	d, err := c.executor.Describe(p.statement)
	if err == nil && d.Columns == nil {
		return nil, errNoPortal(name)
	}
	return p, err
}
