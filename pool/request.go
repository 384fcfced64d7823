package pool

import (
	"bytes"
	"errors"
	"io"
	"math"

	"github.com/pgshunt/pgshunt/wire"
)

// A Request is one statement to run.
type Request struct {
	SQL []byte
	// Simple sends it as a simple query, and nothing below applies.
	Simple bool
	// Plan has it stay prepared on the connection, for as long as requests give the same Meaning, other than the zero one.
	Plan    PlanKey
	Types   []uint32
	Params  []Param
	Results wire.Formats
	// Portal names a portal that outlasts the request, and MaxRows bounds the rows to fetch from it now.
	Portal  string
	MaxRows int
	// BindOnly opens the portal, which takes its snapshot, and fetches nothing.
	BindOnly bool
	// FewRows is true if it gives few rows, and the statement can do nothing before it has the first.
	FewRows bool
}

// Command returns the request for a statement that takes no parameters.
func Command(sql string) *Request { return &Request{SQL: []byte(sql), Simple: true} }

// call returns the request for one of the router's own queries. Parameters and results are binary.
func call(sql string, params [][]byte) Request {
	r := Request{SQL: []byte(sql), Plan: PlanKey{Generation: math.MaxUint64}, Results: wire.Formats{wire.Binary}}
	for _, value := range params {
		r.Params = append(r.Params, Param{Format: wire.Binary, Value: value})
	}
	return r
}

// A Param is the value of a parameter. It is NULL if it has neither Value nor Stream.
type Param struct {
	Format wire.Format
	Value  []byte
	Stream Stream // follows Value
}

// A Stream is the bulk of a value that may be too large to hold in memory.
type Stream interface {
	io.WriterTo
	Len() int64
}

func (p Param) size() int {
	if p.Stream != nil {
		return len(p.Value) + int(p.Stream.Len())
	}
	return len(p.Value)
}

// size returns about how many bytes the request takes at most.
func (r *Request) size() int {
	size := len(r.SQL)
	for _, p := range r.Params {
		size += p.size()
	}
	return size
}

// Queue puts a statement before the next request, in the same write. Its replies are dropped,
// and if it fails, the request does not run and gives that error.
func (c *Conn) Queue(sql string, params ...[]byte) {
	r := call(sql, params)
	r.Plan = PlanKey{}
	c.queue(&r)
}

// QueueCall is Queue for one of the router's own queries, which stays prepared.
func (c *Conn) QueueCall(sql string, params ...[]byte) {
	r := call(sql, params)
	c.queue(&r)
}

func (c *Conn) queue(r *Request) {
	c.writeBind(r)
	c.writeExecute("", 0)
	c.queued++
}

// Send starts a request. Next gives its replies, among which is a RowDescription if it has rows.
func (c *Conn) Send(r *Request) error {
	if r.Simple {
		sql := c.encode(r.SQL)
		c.out.Header(wire.Query, len(sql)+1)
		_, _ = c.out.Write(sql) // start reports any error
		c.out.Byte(0)
		return c.start(true)
	}
	c.writeBind(r)
	return c.Execute(r)
}

// Fetch starts a request for more rows of a portal.
func (c *Conn) Fetch(portal string, maxRows int) error {
	c.writeExecute(portal, maxRows)
	return c.start(false)
}

// ClosePortal closes a portal along with the next request.
func (c *Conn) ClosePortal(portal string) {
	c.out.Begin(wire.Close).Byte(wire.Portal).CString(portal).End()
}

// Forward passes on a client's frame of COPY data. It may be called while another goroutine calls Next.
func (c *Conn) Forward(frame wire.Frame) {
	if c.out.Frame(frame); frame.Type() != wire.CopyData {
		_ = c.out.Flush() // the reader notices a lost connection
	}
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
			rows = append(rows, wire.Frame(bytes.Clone(frame)).Values(nil))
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

// StartCall starts a Call, and Answer ends it.
func (c *Conn) StartCall(sql string, params ...[]byte) error {
	r := call(sql, params)
	return c.Send(&r)
}

// FinishCall returns the value that Ask asked for.
func (c *Conn) FinishCall() (value []byte, err error) {
	for {
		switch frame, err := c.Next(); {
		case frame == nil:
			return value, err
		case frame.Type() == wire.DataRow:
			value = wire.Frame(bytes.Clone(frame)).Values(nil)[0]
		}
	}
}

// Describe has the server analyse a statement without running it.
func (c *Conn) Describe(sql []byte, types []uint32) (wire.Description, error) {
	d, _, err := c.DescribeAndCall(sql, types, "")
	return d, err
}

// DescribeAndCall is Describe and then, unless query is empty, Call, in one round trip.
func (c *Conn) DescribeAndCall(sql []byte, types []uint32, query string, params ...[]byte) (d wire.Description, value []byte, err error) {
	c.writeParse("", 0, sql, types)
	c.out.Begin(wire.Describe).Byte(wire.Statement).Byte(0).End()
	if r := call(query, params); query != "" {
		c.writeBind(&r)
		c.writeExecute("", 0)
	}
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

func (c *Conn) start(simple bool) error {
	if !simple {
		c.out.Empty(wire.Sync)
	}
	c.simple, c.bound = simple, false
	c.busy.Store(true)
	return c.flush()
}

func (c *Conn) flush() error {
	if c.stateUnknown {
		return c.fail(errors.New("it did not take the session's settings"))
	}
	if err := c.out.Flush(); err != nil {
		return c.fail(err)
	}
	return nil
}

func (c *Conn) writeBind(r *Request) {
	name := c.prepare(r)
	size := len(r.Portal) + 1 + len(name) + 1 + 2 + 2 + 2 + 2*len(r.Results)
	for _, p := range r.Params {
		size += 2 + 4 + p.size()
	}
	c.out.Header(wire.Bind, size).CString(r.Portal).CString(name).Uint16(uint16(len(r.Params)))
	for _, p := range r.Params {
		c.out.Uint16(uint16(p.Format))
	}
	c.out.Uint16(uint16(len(r.Params)))
	for _, p := range r.Params {
		if p.Value == nil && p.Stream == nil {
			c.out.Uint32(math.MaxUint32)
			continue
		}
		_, err := c.out.Uint32(uint32(p.size())).Write(p.Value)
		if p.Stream != nil && err == nil {
			_, err = p.Stream.WriteTo(c.out)
		}
		if err != nil {
			_ = c.fail(err) // half a message has been sent
		}
	}
	c.out.Formats(r.Results)
}

func (c *Conn) writeDescribe(portal string) {
	c.out.Begin(wire.Describe).Byte(wire.Portal).CString(portal).End()
}

func (c *Conn) writeExecute(portal string, maxRows int) {
	c.out.Begin(wire.Execute).CString(portal).Uint32(uint32(maxRows)).End()
}
