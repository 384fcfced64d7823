package server

import (
	"bytes"
	"slices"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/wire"
)

// callFunction serves the fast-path interface, by which drivers use large objects. The call runs as a SELECT.
func (c *client) callFunction(frame wire.Frame) error {
	if err := c.session.Failed(); err != nil {
		return err
	}
	fields := frame.Fields()
	oid := fields.Uint32()
	formats, params := readParams(&fields, len(frame), nil, nil)
	result := wire.Format(fields.Uint16())
	if !fields.Complete() {
		return errMalformed
	}
	st, err := c.executor.FunctionCall(oid)
	switch {
	case err != nil:
		return err
	case len(params) != len(st.Declared):
		return errProtocol("function call message contains %d arguments but function requires %d", len(params), len(st.Declared))
	case len(formats) > 1 && len(formats) != len(params):
		return errProtocol("function call message contains %d argument formats but %d arguments", len(formats), len(params))
	case unknownFormat(result) || slices.ContainsFunc(formats, unknownFormat):
		return errFormatCode
	}
	rows, err := c.open(st, executor.Options{Params: params, Results: wire.Formats{result}, Alone: true})
	if err != nil {
		return err
	}
	defer rows.Close()
	var value []byte
	for {
		row, err := rows.Next()
		if err != nil {
			return err
		}
		if row == nil {
			c.out.Frame(wire.AppendFrame(nil, wire.FunctionCallResponse, value))
			return nil
		}
		fields := row.Fields()
		fields.Uint16()
		value = bytes.Clone(fields.RawValue())
	}
}
