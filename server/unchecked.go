package server

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/wire"
)

// unchecked holds the latest Parse and Bind while no database has seen their literals and parameters.
//
// PostgreSQL reports a bad value in place of ParseComplete or BindComplete. To save a round trip, the router writes those
// replies without asking, and keeps them in its buffer. If Execute follows, it meets the error, and they are retracted.
// If any other message follows, home checks the values first.
type unchecked struct {
	statement     *executor.Statement
	statementName string
	portal        *portal
	// parsed and bound are where the replies to the two begin.
	parsed, bound wire.Mark
}

// continuedBy reports whether a message is the Bind, Describe or Execute that follows on the unchecked statement or portal.
func (u *unchecked) continuedBy(frame wire.Frame) bool {
	fields := frame.Fields()
	onPortal := frame.Type() == wire.Execute
	switch frame.Type() {
	case wire.Bind:
		fields.CString()
	case wire.Describe:
		onPortal = fields.Byte() == wire.Portal
	case wire.Execute:
	default:
		return false
	}
	if u.portal != nil {
		return onPortal && string(fields.CString()) == u.portal.name
	}
	return !onPortal && string(fields.CString()) == u.statementName
}

// checkUnchecked has home look at what is unchecked.
func (c *client) checkUnchecked() (err error) {
	u := c.unchecked
	c.unchecked = unchecked{}
	if u.portal != nil {
		err = c.executor.CheckBind(u.portal.statement, u.portal.options)
	} else if u.statement != nil {
		err = c.executor.CheckLiterals(u.statement)
	}
	if err != nil {
		c.retract(u, err)
	}
	return err
}

// retract undoes the Parse or Bind at which PostgreSQL would have raised err, and takes back the replies from there on.
func (c *client) retract(u unchecked, err error) {
	switch {
	case backend.StageOf(err) != backend.Binding:
	case u.statement != nil && executor.HadPosition(err) && c.out.Retract(u.parsed):
		c.closeStatement(u.statementName)
		if u.portal != nil {
			c.closePortal(u.portal.name)
		}
	case u.portal != nil && u.portal.statement.Program.Description != nil && c.out.Retract(u.bound):
		c.closePortal(u.portal.name)
	}
}
