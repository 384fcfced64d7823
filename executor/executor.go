// Package executor runs programs for a session.
//
// Every kind of plan gives its rows through one pull iterator, Rows, so simple queries, portals and
// cursors share it. Rows stay the frames that PostgreSQL sent: the router looks into them only
// to merge by a sort key, or to give user-defined types home's OIDs.
//
// To follow a statement, read compile.go, open.go and execution.go, and then query.go, which chooses
// between a relay to one database (relay.go) and a spread over several (spread.go).
package executor

import (
	"iter"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/stats"
	"github.com/pgshunt/pgshunt/wire"
)

// A Client is the protocol's side of a session.
type Client interface {
	// Deallocate forgets a statement that the protocol prepared, or all if name is empty. It reports whether it knew the name.
	Deallocate(name string) bool
	// Statements gives the statements that the protocol has prepared, by name.
	Statements() iter.Seq2[string, *Statement]
	// Statement and Portal return what the protocol has made under a name, or nil.
	Statement(name string) *Statement
	Portal(name string) Portal
	// ClosePortals closes the portals that were made since one of the session's marks, or all if that is zero.
	ClosePortals(since uint64)
	// CopyIn sends a CopyInResponse, and gives the client's messages up to and including CopyDone or CopyFail.
	// Each is valid until the next, and one other goroutine may read them.
	CopyIn(response wire.Frame) iter.Seq[wire.Frame]
}

// An Executor runs one session's statements. It belongs to the session's goroutine.
type Executor struct {
	// Meter, if not nil, is told what runs and how.
	Meter *stats.Meter

	engine        *Engine
	session       *session.Session
	client        Client
	cursors       map[string]*cursor
	prepared      map[string]*prepared
	functionCalls map[uint32]*Statement // by the function's OID
	portalCount   int                   // counts the portals opened on databases
	// uncheckedSequences is true from a statement that may have called setval on a retired copy of a sequence, until that is checked.
	uncheckedSequences bool
	// opened is the client's statement that was last started.
	opened *Statement
	// traffic, if not nil, collects what each database sends.
	traffic *traffic
	// caller is nil until the session calls a PL/Proxy function.
	caller *remote.Caller

	// These are reused, so that a cached relay allocates little.
	spare  *execution
	sql    []byte
	types  []uint32
	params []backend.Param
	bound  []int
	shared pool.SharedRead
}

// Options says how to run a statement.
type Options struct {
	// Simple is true for a simple query, which has no parameters and whose client has not seen its columns.
	Simple  bool
	Params  []backend.Param
	Results wire.Formats
	// Alone is true if no other statement shares its implicit transaction.
	Alone bool
	// Page, if not zero, has rows fetched so many at a time, so that other statements can run in between.
	Page int
}
