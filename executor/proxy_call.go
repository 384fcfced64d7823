package executor

import (
	"bytes"
	"slices"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/wire"
)

// callState is an execution's state while it makes the calls of PL/Proxy functions.
type callState struct {
	began time.Time
	// answered is true if the statement's one call has been made, and early then holds rows that home has yet to convert.
	answered bool
	early    *remote.Answer
}

func (c *callState) close() {
	if c.early != nil {
		c.early.Close()
	}
}

// beginCalls returns the session's caller, and what must follow the calls.
func (e *execution) beginCalls() (*remote.Caller, func()) {
	x := e.Executor
	if x.caller == nil {
		x.caller = x.engine.partitions.NewCaller(x.session, x.nestedQuery, x.engine.Budget, x.engine.MaxGathered)
	}
	if e.calling.began.IsZero() {
		e.calling.began = time.Now()
	}
	scope := &e.st.Program.Scope
	return x.caller, x.caller.Begin(remote.Scope{Settings: scope.Settings, Private: scope.Private}, e.calling.began)
}

// callsOnAny reports whether match is true for a distributed table that may be the cluster of one of a query's calls.
func (x *Executor) callsOnAny(query *compiler.Query, match func(mapping.Name, mapping.Use) bool) bool {
	if query.Script == nil {
		return false
	}
	var calls []*stage.Call
	for _, step := range query.Script.Steps {
		if step.Stage != nil {
			calls = append(calls, step.Stage.Calls...)
		}
	}
	for name, table := range x.session.Layout.Relations {
		names := func(call *stage.Call) bool { return call.MayName(name.Object) }
		if table.Distribution != nil && slices.ContainsFunc(calls, names) && match(name, mapping.Writing) {
			return true
		}
	}
	return false
}

// nestedQuery runs a query that a call needs, as a statement within the current one.
func (x *Executor) nestedQuery(sql string, args []remote.Value) (values [][][]byte, err error) {
	st, opts := &Statement{Named: true}, Options{}
	for _, arg := range args {
		st.Declared = append(st.Declared, arg.Type)
		opts.Params = append(opts.Params, backend.Param{Format: arg.Format, Value: arg.Bytes})
	}
	if err = x.Scan(st, []byte(sql)); err == nil {
		err = x.prepare(st)
	}
	if err != nil {
		return nil, withoutPosition(err)
	}
	rows, err := x.newExecution(st, opts).run()
	if err != nil {
		return nil, withoutPosition(err)
	}
	defer rows.Close()
	for {
		row, err := rows.Next()
		if row == nil || err != nil {
			return values, withoutPosition(err)
		}
		values = append(values, wire.Frame(bytes.Clone(row)).Values(nil))
	}
}

// relayCall serves a statement that is only one call with constant arguments, if its rows need no work at home.
// If handled is false, the statement runs as a spread, which uses the answer if the call has been made.
func (e *execution) relayCall() (rows Rows, handled bool, err error) {
	s := e.loneStage()
	if s == nil || e.prefix != nil {
		return nil, false, nil
	}
	args, ok := e.constantArguments(s)
	// An output that is selected twice may be wanted in two formats.
	if !ok || len(e.Results) > 1 && len(slices.Compact(slices.Sorted(slices.Values(s.Outputs)))) < len(s.Outputs) {
		return nil, false, nil
	}
	caller, end := e.beginCalls()
	defer end()
	answer, err := e.call(caller, s.Calls[0], args, &remote.Passthrough{Outputs: s.Outputs, Formats: e.Results})
	if err != nil {
		return nil, true, err
	}
	if answer == nil || !answer.PassesThrough() {
		e.calling.answered, e.calling.early = true, answer
		return nil, false, nil
	}
	return &callRows{exec: e, answer: answer, outputs: s.Outputs}, true, nil
}

// loneStage returns the plan's only step, if that is a stage whose outputs are the statement's columns, and otherwise nil.
func (e *execution) loneStage() *stage.Stage {
	steps := e.query.Script.Steps
	if len(steps) != 1 || steps[0].Stage == nil || steps[0].Stage.Outputs == nil {
		return nil
	}
	return steps[0].Stage
}

func (e *execution) call(
	caller *remote.Caller, call *stage.Call, args []remote.Value, passthrough *remote.Passthrough,
) (*remote.Answer, error) {
	if e.traffic == nil {
		return caller.Call(call.Function, args, passthrough)
	}
	began := time.Now()
	answer, err := caller.Call(call.Function, args, passthrough)
	if answer != nil {
		answer.Traffic(func(p *remote.Partition, rows, bytes int64) { e.traffic.of(p.Name).Add(rows, bytes, time.Since(began)) })
	}
	return answer, err
}

// callRows is the rows of a call, as its partitions gave them.
type callRows struct {
	exec    *execution
	answer  *remote.Answer
	outputs []int
	values  [][]byte
	given   int64
}

func (c *callRows) Columns() []wire.Column { return c.exec.st.Program.Description.Columns }
func (c *callRows) Tag() []byte            { return countTag("SELECT", c.given) }

func (c *callRows) Next() (wire.Frame, error) {
	values, err := c.answer.Next()
	if values == nil {
		return nil, err
	}
	c.values = c.values[:0]
	for _, i := range c.outputs {
		c.values = append(c.values, values[i])
	}
	c.given++
	c.exec.arena = wire.AppendRow(c.exec.arena[:0], c.values...)
	return c.exec.arena, nil
}

func (c *callRows) Close() {
	c.answer.Close()
	c.exec.release()
}
