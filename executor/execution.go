package executor

import (
	"fmt"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/stats"
)

// An execution is one run of a statement. It lasts until its rows are closed.
type execution struct {
	*Executor
	Options
	st *Statement
	// query is nil unless the statement is planned.
	query *compiler.Query
	// dryRun is true if the statement is only explained. Nothing that has an effect may run, and parameters may be missing.
	dryRun bool
	// prefix is the EXPLAIN or DECLARE that wraps the statement. If one database runs it, the prefix goes before its SQL.
	// If several do, their portals are opened and left unread.
	prefix []byte
	// cursorPortal, if set, names the portals of a cursor that WHERE CURRENT OF may refer to. They are read a row at a time.
	cursorPortal string
	// explainPrefix, if set, is the EXPLAIN with which a report asks each database for its own plan.
	explainPrefix string

	// These fill the templates' holes and array parameters.
	computed     [][]byte
	clock        []byte
	lastVal      []byte
	currVals     [][]byte
	sequences    []byte
	catalogFacts catalogFacts
	limits       []limit
	arrays       map[int]*array
	gathered     int64
	keyLists     keyListState
	keyArrays    map[*planner.Value]keyArray
	// dealt holds, for each gather whose rows are divided among targets, the target of each row.
	dealt map[*planner.Gather][]mapping.Database

	// maySeeRole says whose activity the session may see. It is nil unless the statement reads an activity view.
	maySeeRole func(role string) bool

	// evaluatedValues holds the keys that home had to evaluate, and arena the bytes of those that the router read itself.
	// err is the first failure to read one, which the planner's callbacks cannot return.
	evaluatedValues map[int]evaluated
	arena           []byte
	err             error

	relayStream stream
	calling     callState
}

func (x *Executor) newExecution(st *Statement, opts Options) *execution {
	e := x.spare
	x.spare = nil
	if e == nil {
		e = &execution{}
	}
	*e = execution{
		Executor: x, Options: opts, st: st, query: st.Program.Query(),
		arena: e.arena[:0], relayStream: stream{tag: e.relayStream.tag, actual: e.relayStream.actual},
	}
	return e
}

// maxKeptBuffer bounds the buffers that a session keeps between statements, so that idle clients stay small.
const maxKeptBuffer = 4 << 10

// release frees what the execution holds, and keeps its memory for the next.
func (e *execution) release() {
	e.closeArrays()
	e.calling.close()
	e.spare = e
	if cap(e.sql) > maxKeptBuffer || cap(e.arena) > maxKeptBuffer {
		e.sql, e.spare = nil, nil
	}
	if cap(e.shared.Reply) > maxKeptBuffer {
		e.shared.Reply = nil
	}
}

func (e *execution) run() (Rows, error) {
	if e.st.Program.Effects.ChangesLayout {
		e.session.OpenBlock()
	}
	switch action := e.st.Program.Action.(type) {
	case *compiler.Query:
		if action.Creation != nil {
			return e.define(action.Creation, e.runQuery)
		}
		return e.runQuery()
	case *compiler.Utility:
		return e.relayText(e.choose(action.Choice, mapping.Set{}))
	case *compiler.Define:
		if action.Proxying != nil {
			return e.defineProxy(action)
		}
		return e.define(action.Definition, e.textAtHome)
	case *compiler.Materialize:
		return e.materialize(action.Materialization)
	case *compiler.Maintain:
		return e.maintain(action.Maintenance)
	case *compiler.Copy:
		return e.copyAtHome(action)
	case *compiler.CopyIn:
		e.Meter.Planned(stats.Copy)
		return e.copyIn(action)
	case *compiler.CopyOut:
		e.Meter.Planned(stats.Copy)
		return e.copyOut(action)
	case *compiler.Set:
		return e.set(action)
	case *compiler.ImportSnapshot:
		return e.importSnapshot(action)
	case *compiler.Discard:
		return e.discard()
	case *compiler.Deallocate:
		return e.deallocate(action)
	case *compiler.Prepare:
		return e.prepareSQL(action)
	case *compiler.Execute:
		return e.executeSQL(action)
	case *compiler.Declare:
		return e.declare(action)
	case *compiler.Fetch:
		return e.fetch(action)
	case *compiler.Close:
		return e.closeCursor(action)
	case *compiler.Explain:
		return e.explain(action)
	}
	return nil, fmt.Errorf("no way to run a %T", e.st.Program.Action)
}
