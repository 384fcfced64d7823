package executor

import (
	"github.com/pgshunt/pgshunt/executor/remote"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy/stage"
	"github.com/pgshunt/pgshunt/rewrite"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/wire"
)

// makeCalls makes a stage's calls for each of its gathered rows, and puts their results in its columns.
func (e *execution) makeCalls(step *rewrite.Step, columns []*array) error {
	caller, end := e.beginCalls()
	defer end()
	if args, ok := e.constantArguments(step.Stage); ok {
		call, answer := step.Stage.Calls[0], e.calling.early
		e.calling.early = nil
		if !e.calling.answered {
			var err error
			if answer, err = e.call(caller, call, args, nil); err != nil {
				return err
			}
		}
		return e.addResult(step, call, answer, columns)
	}
	// The arguments' columns are read here, and left empty for the rest of the statement. unnest pads those with NULL.
	inputs, rows := map[int]*columnReader{}, 0
	for _, call := range step.Stage.Calls {
		for i := call.Due; i < call.Due+1+len(call.Arguments)+len(call.Outputs); i++ {
			if s := columns[i].parts[mapping.Home]; s != nil {
				defer s.elements.Close()
				inputs[i], rows = newColumnReader(s.elements), s.length
				delete(columns[i].parts, mapping.Home)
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
			element = element[:0]
			if rows > 0 {
				element = append(element, ',')
			}
			element = remote.AppendElement(element, value, e.session.Charset())
			if _, err := texts[i].Write(element); err != nil {
				return err
			}
			if err := e.countGathered(step, len(element)); err != nil {
				return err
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
