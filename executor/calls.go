package executor

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/wire"
)

// calling is an execution's state while it makes the calls of PL/Proxy functions.
type calling struct {
	began time.Time
	// answered is true if the statement's one call has been made, and early then holds rows that home has yet to convert.
	answered bool
	early    *remote.Answer
}

func (c *calling) close() {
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
	for name, table := range x.session.Layout.Relations {
		for _, step := range query.Script.Steps {
			if table.Distribution != nil && step.Stage != nil &&
				slices.ContainsFunc(step.Stage.Calls, func(call *stage.Call) bool { return call.MayName(name.Object) }) && match(name, mapping.Writing) {
				return true
			}
		}
	}
	return false
}

// nestedQuery runs a query that a call needs, as a statement within the current one.
func (x *Executor) nestedQuery(sql string, args []remote.Value) (values [][][]byte, err error) {
	st, opts := &Statement{Named: true}, Options{}
	for _, arg := range args {
		st.Declared, opts.Params = append(st.Declared, arg.Type), append(opts.Params, backend.Param{Format: arg.Format, Value: arg.Bytes})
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

// relayCall makes the call of a statement that is nothing else, and returns its rows if they need no work at home.
// Otherwise it returns nil, and the statement goes its general way.
func (e *execution) relayCall() (Rows, error) {
	steps := e.query.Script.Steps
	if len(steps) != 1 || steps[0].Stage == nil || steps[0].Stage.Outputs == nil || e.prefix != nil {
		return nil, nil
	}
	s := steps[0].Stage
	args, ok := e.constantArguments(s)
	if !ok || len(e.Results) > 1 && len(slices.Compact(slices.Sorted(slices.Values(s.Outputs)))) < len(s.Outputs) {
		return nil, nil
	}
	caller, end := e.beginCalls()
	defer end()
	answer, err := e.call(caller, s.Calls[0], args, &remote.Passthrough{Outputs: s.Outputs, Formats: e.Results})
	if err != nil {
		return nil, err
	}
	if answer == nil || !answer.PassesThrough() {
		e.calling.answered, e.calling.early = true, answer
		return nil, nil
	}
	return &callRows{exec: e, answer: answer, outputs: s.Outputs}, nil
}

func (e *execution) call(caller *remote.Caller, call *stage.Call, args []remote.Value, wish *remote.Passthrough) (*remote.Answer, error) {
	if e.traffic == nil {
		return caller.Call(call.Function, args, wish)
	}
	began := time.Now()
	answer, err := caller.Call(call.Function, args, wish)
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
	given   int64
}

func (c *callRows) Columns() []wire.Column { return c.exec.st.Program.Description.Columns }
func (c *callRows) Tag() []byte            { return countTag("SELECT", c.given) }

func (c *callRows) Next() (wire.Frame, error) {
	values, err := c.answer.Next()
	if values == nil {
		return nil, err
	}
	c.exec.arena = binary.BigEndian.AppendUint16(wire.AppendFrame(c.exec.arena[:0], wire.DataRow, nil), uint16(len(c.outputs)))
	for _, i := range c.outputs {
		c.exec.arena = wire.AppendValue(c.exec.arena, values[i])
	}
	c.given++
	return wire.Frame(c.exec.arena).Sealed(), nil
}

func (c *callRows) Close() {
	c.answer.Close()
	c.exec.release()
}

// makeCalls makes a stage's calls for each of its gathered rows, and puts their results in its columns.
func (e *execution) makeCalls(step *rewrite.Step, columns []*array) error {
	caller, end := e.beginCalls()
	defer end()
	if args, ok := e.constantArguments(step.Stage); ok {
		call, answer := step.Stage.Calls[0], e.calling.early
		if e.calling.early = nil; !e.calling.answered {
			var err error
			if answer, err = e.call(caller, call, args, nil); err != nil {
				return err
			}
		}
		return e.addResult(step, call, answer, columns)
	}
	// The arguments need not travel on, and unnest takes a column that has run out for NULL.
	inputs, rows := map[int]*columnReader{}, 0
	for _, call := range step.Stage.Calls {
		for i := call.Due; i < call.Due+1+len(call.Arguments)+len(call.Outputs); i++ {
			if s := columns[i].shares[mapping.Home]; s != nil {
				defer s.elements.Close()
				inputs[i], rows = newColumnReader(s.elements), s.length
				delete(columns[i].shares, mapping.Home)
			}
		}
	}
	for range rows {
		for _, call := range step.Stage.Calls {
			answer, err := e.callForRow(caller, call, inputs)
			if err == nil {
				err = e.addResult(step, call, answer, columns)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// callForRow makes a call with the next row's arguments. The answer is nil if the call is not due.
func (e *execution) callForRow(caller *remote.Caller, call *stage.Call, inputs map[int]*columnReader) (*remote.Answer, error) {
	due, err := inputs[call.Due].next()
	args := make([]remote.Value, len(call.Arguments))
	for i := 0; i < len(args) && err == nil; i++ {
		args[i].Type = call.Arguments[i].OID
		args[i].Bytes, err = inputs[call.Due+1+i].next()
	}
	if due == nil || err != nil {
		return nil, err
	}
	return e.call(caller, call, args, nil)
}

// addResult adds an answer to its call's columns, as the text of an array in each, and closes it.
func (e *execution) addResult(step *rewrite.Step, call *stage.Call, answer *remote.Answer, columns []*array) error {
	columns = columns[call.Due+1+len(call.Arguments):][:len(call.Outputs)]
	budget := e.engine.Budget
	if answer == nil {
		for _, column := range columns {
			if err := column.add(wire.AppendValue(nil, nil), mapping.Home, budget); err != nil {
				return err
			}
		}
		return nil
	}
	defer answer.Close()
	texts := make([]*spool.Spool, len(columns))
	for i := range texts {
		texts[i] = budget.New()
		defer texts[i].Close()
	}
	var element []byte
	for rows := 0; ; rows++ {
		values, err := answer.Next()
		if err != nil {
			return err
		} else if values == nil {
			break
		}
		for i, value := range values {
			element = remote.AppendElement(append(element[:0], ',')[:min(rows, 1)], value, e.session.Charset())
			if _, err := texts[i].Write(element); err != nil {
				return err
			}
			if e.gathered += int64(len(element)); e.gathered > e.engine.MaxGathered {
				return e.errTooLarge(step)
			}
		}
	}
	for i, column := range columns {
		if err := column.addArrayText(texts[i], budget); err != nil {
			return err
		}
	}
	return nil
}

// addArrayText adds one value: some elements between braces.
func (a *array) addArrayText(elements *spool.Spool, budget *spool.Budget) error {
	if err := a.add(append(binary.BigEndian.AppendUint32(nil, uint32(elements.Len()+2)), '{'), mapping.Home, budget); err != nil {
		return err
	}
	to := a.shares[mapping.Home].elements
	if _, err := elements.WriteTo(to); err != nil {
		return err
	}
	_, err := to.Write([]byte{'}'})
	return err
}

// A columnReader reads back the values of a gathered column.
type columnReader struct{ *bufio.Reader }

func newColumnReader(elements *spool.Spool) *columnReader {
	return &columnReader{bufio.NewReader(io.NewSectionReader(elements, 0, elements.Len()))}
}

func (r *columnReader) next() ([]byte, error) {
	var length int32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil || length < 0 {
		return nil, err
	}
	value := make([]byte, length)
	_, err := io.ReadFull(r, value)
	return value, err
}
