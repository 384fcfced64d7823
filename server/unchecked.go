package server

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/wire"
)

// unchecked holds the latest Parse and Bind while no database has seen their literals and parameters.
//
// PostgreSQL refuses a bad value in place of ParseComplete or BindComplete. The router writes those replies on trust,
// and keeps them in its buffer. If Execute follows, that finds the error, and they are taken back at no cost.
// If anything else follows, home is asked first.
type unchecked struct {
	statement     *executor.Statement
	statementName string
	portal        *portal
	// parsed and bound are where the replies to the two begin.
	parsed, bound wire.Mark
}

// continuedBy reports whether a message takes what is unchecked a step towards its Execute.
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

// retract undoes the messages that an error would have met in PostgreSQL, and takes back their replies.
func (c *client) retract(u unchecked, err error) {
	switch {
	case backend.StageOf(err) != backend.Binding:
	case u.statement != nil && executor.HadPosition(err) && c.out.Retract(u.parsed):
		if c.closeStatement(u.statementName); u.portal != nil {
			c.closePortal(u.portal.name)
		}
	case u.portal != nil && u.portal.statement.Program.Description != nil && c.out.Retract(u.bound):
		c.closePortal(u.portal.name)
	}
}
