package pool

import (
	"bytes"

	"github.com/pgshunt/pgshunt/wire"
)

// DescribeAndCall is Describe and then Call, in one round trip.
func (c *Conn) DescribeAndCall(sql []byte, types []uint32, query string, params ...[]byte) (d wire.Description, value []byte, err error) {
	c.parse("", 0, sql, types)
	c.out.Begin(wire.Describe).Byte(wire.Statement).Byte(0).End()
	r := call(query, params)
	c.bind(&r)
	c.execute("", 0)
	if err := c.start(false); err != nil {
		return d, nil, err
	}
	for {
		switch frame, err := c.Next(); {
		case frame == nil:
			return d, value, err
		case frame.Type() == wire.DataRow:
			value = wire.Frame(bytes.Clone(frame)).Values(nil)[0]
		case frame.Type() == wire.RowDescription:
			d.Columns = frame.Columns()
		case frame.Type() == wire.ParameterDescription:
			fields := frame.Fields()
			d.Params = fields.OIDs(nil)
		}
	}
}
