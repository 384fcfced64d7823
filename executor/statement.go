package executor

import (
	"time"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/wire"
)

// A Statement is a client's text and the program for it.
type Statement struct {
	parser.Shape
	Program *compiler.Program
	// Message is the whole text of its simple query, if that has several statements.
	Message []byte
	// Declared holds the parameters' types that the client gave.
	Declared []uint32
	// Named is true if the client has prepared it under a name, to run it many times. Since is when.
	Named bool
	Since time.Time
	// inner is the statement inside EXPLAIN or DECLARE.
	inner *Statement
	// described stands in for the program's description, where that depends on the session.
	described *wire.Description
}

// Scan reads a text into st, which goes on pointing to it.
func (x *Executor) Scan(st *Statement, text []byte) error {
	st.Program, st.inner, st.described, st.Message = nil, nil, nil, nil
	return st.Scan(text, x.session.StandardStrings())
}

// Known returns what a statement that has been prepared takes and gives, as far as that needs no asking.
func (st *Statement) Known() wire.Description {
	switch {
	case st.Program.Description != nil:
		return *st.Program.Description
	case st.described != nil:
		return *st.described
	}
	return wire.Description{Params: st.Declared}
}

// noPlan is the action of a program that is only a description, and is valid in no scope.
var noPlan = &compiler.Utility{}

// WithoutPlan returns a prepared statement without the bulk of its program. It is compiled again at each use.
func (st *Statement) WithoutPlan() *Statement {
	if !st.IsQuery() {
		return st
	}
	light := *st
	light.Program = &compiler.Program{Action: noPlan, Description: st.Program.Description}
	return &light
}

// Usable returns the statement, or if it is one WithoutPlan, a copy that may be given a program for one use.
func (st *Statement) Usable() *Statement {
	if st.Program.Action != noPlan {
		return st
	}
	return new(*st)
}

// IsQuery reports whether the statement's program is a planned query or write.
// Unlike DECLARE, that keeps no pointer to its text or its parameters once it has run, so their memory can be reused.
func (st *Statement) IsQuery() bool {
	return st != nil && st.Program != nil && st.Program.Query() != nil
}
