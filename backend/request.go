package backend

import (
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
	// Plan, unless it is zero, has the statement stay prepared for later requests with the same SQL and key.
	Plan    PlanKey
	Types   []uint32
	Params  []Param
	Results wire.Formats
	// Portal names a portal that outlasts the request, and MaxRows bounds the rows to fetch from it now.
	Portal  string
	MaxRows int
	// BindOnly opens the portal, which takes its snapshot, and fetches nothing.
	BindOnly bool
	// FewRows is true if the rows come soon enough for a probe's reply to wait for them. That saves a Flush.
	FewRows bool
}

// Command returns the request for a statement that takes no parameters.
func Command(sql string) *Request { return &Request{SQL: []byte(sql), Simple: true} }

// A Param is the value of a parameter. It is NULL if it has neither Value nor Stream.
type Param struct {
	Format wire.Format
	Value  []byte
	Stream Stream // follows Value
}

// A Stream is the rest of a value that may be too large to hold in memory.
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

// Size returns about how many bytes the request takes at most.
func (r *Request) Size() int {
	size := len(r.SQL)
	for _, p := range r.Params {
		size += p.size()
	}
	return size
}

// Send starts a request. Next gives its replies, among which is a RowDescription if it has rows.
func (c *Conn) Send(r *Request) error {
	if r.Simple {
		sql := c.encode(r.SQL)
		c.out.Header(wire.Query, len(sql)+1)
		_, _ = c.out.Write(sql) // start reports any error
		c.out.Byte(0)
		c.simple = true
		c.mixed = c.queued > 0 && !c.InTransaction()
		return c.start()
	}
	c.writeBind(r)
	return c.Execute(r)
}

// Forward passes on a client's frame of COPY data. It may be called while another goroutine calls Next.
func (c *Conn) Forward(frame wire.Frame) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out.Frame(frame)
	if frame.Type() != wire.CopyData {
		_ = c.out.Flush() // the reader notices a lost connection
	}
}

// sync ends a request in the extended protocol, and starts it.
func (c *Conn) sync() error {
	c.out.Empty(wire.Sync)
	c.simple = false
	return c.start()
}

// start sends the request that has been written, and makes it the outstanding one.
func (c *Conn) start() error {
	c.bound = false
	c.busy.Store(true)
	return c.flush()
}

func (c *Conn) flush() error {
	if c.stateUnknown && c.failure == nil { // the request that failed may still need its Sync
		return c.fail(errors.New("it did not take the session's settings"))
	}
	if err := c.out.Flush(); err != nil {
		return c.fail(err)
	}
	return nil
}

func (c *Conn) writeBind(r *Request) {
	name := c.prepare(r)
	// The size is known ahead, so that a Stream need not be buffered.
	const terminators, counts = 2, 3 * 2
	size := len(r.Portal) + len(name) + terminators + counts + 2*len(r.Results)
	for _, p := range r.Params {
		size += 2 + 4 + p.size() // its format, its length and itself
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
