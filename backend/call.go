package backend

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/wire"
)

// ownQuery returns the request for one of the router's own queries. It stays prepared, and its parameters and results are binary.
func ownQuery(sql string, params [][]byte) Request {
	r := Request{SQL: []byte(sql), Plan: PlanKey{Generation: math.MaxUint64}, Results: wire.Formats{wire.Binary}}
	for _, value := range params {
		r.Params = append(r.Params, Param{Format: wire.Binary, Value: value})
	}
	return r
}

// Do runs a request and drops its rows.
func (c *Conn) Do(r *Request) error {
	if err := c.Send(r); err != nil {
		return err
	}
	return c.Drain()
}

// Rows runs a request and returns its columns' types and its rows, which should be few.
func (c *Conn) Rows(r *Request) (columns []wire.Column, rows [][][]byte, err error) {
	if err := c.Send(r); err != nil {
		return nil, nil, err
	}
	for {
		switch frame, err := c.Next(); {
		case frame == nil:
			return columns, rows, err
		case frame.Type() == wire.RowDescription:
			columns = frame.Types(nil)
		case frame.Type() == wire.DataRow:
			rows = append(rows, slices.Clone(frame).Values(nil))
		}
	}
}

// Call runs one of the router's own queries, which gives one value. Parameters and result are binary.
func (c *Conn) Call(sql string, params ...[]byte) ([]byte, error) {
	if err := c.StartCall(sql, params...); err != nil {
		return nil, err
	}
	return c.FinishCall()
}

// CallJSON is Call for a query that gives a JSON document, which it decodes. NULL gives the zero value.
func CallJSON[T any](c *Conn, sql string, params ...[]byte) (value T, err error) {
	document, err := c.Call(sql, params...)
	if err == nil && document != nil {
		err = json.Unmarshal(document, &value)
	}
	return value, err
}

// JSON writes plain data as a parameter.
func JSON[T any](value T) []byte { return []byte(query.JSON(value)) }

// OID writes an OID as a parameter.
func OID(oid uint32) []byte { return binary.BigEndian.AppendUint32(nil, oid) }

// StartCall is the first half of Call, so that several databases can work at once.
func (c *Conn) StartCall(sql string, params ...[]byte) error {
	r := ownQuery(sql, params)
	return c.Send(&r)
}

// FinishCall is the second half.
func (c *Conn) FinishCall() (value []byte, err error) {
	for {
		switch frame, err := c.Next(); {
		case frame == nil:
			return value, err
		case frame.Type() == wire.DataRow:
			value = slices.Clone(frame).Values(nil)[0]
		}
	}
}

// Describe has the server analyse a statement without running it.
func (c *Conn) Describe(sql []byte, types []uint32) (wire.Description, error) {
	d, _, err := c.DescribeAndCall(sql, types, "")
	return d, err
}

// DescribeAndCall is Describe and then, unless call is empty, Call, in one round trip.
func (c *Conn) DescribeAndCall(sql []byte, types []uint32, call string, params ...[]byte) (d wire.Description, value []byte, err error) {
	c.writeParse("", 0, sql, types)
	c.out.Begin(wire.Describe).Byte(wire.Statement).Byte(0).End()
	if r := ownQuery(call, params); call != "" {
		c.writeBind(&r)
		c.writeExecute("", 0)
	}
	if err := c.sync(); err != nil {
		return d, nil, err
	}
	for {
		switch frame, err := c.Next(); {
		case frame == nil:
			return d, value, err
		case frame.Type() == wire.DataRow:
			value = slices.Clone(frame).Values(nil)[0]
		case frame.Type() == wire.RowDescription:
			d.Columns = frame.Columns()
		case frame.Type() == wire.ParameterDescription:
			fields := frame.Fields()
			d.Params = fields.OIDs(nil)
		}
	}
}
