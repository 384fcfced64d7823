// Package wire reads and writes PostgreSQL protocol messages as raw frames.
//
// Rows pass through the router undecoded, so the messages on a query's path are handled here
// without allocation. The rest are encoded and decoded by pgproto3.
package wire

import (
	"bytes"
	"encoding/binary"
	"math"
)

// Types of the messages that a server sends.
const (
	ParseComplete        = '1'
	BindComplete         = '2'
	CloseComplete        = '3'
	NotificationResponse = 'A'
	CommandComplete      = 'C'
	DataRow              = 'D'
	ErrorResponse        = 'E'
	CopyInResponse       = 'G'
	CopyOutResponse      = 'H'
	EmptyQueryResponse   = 'I'
	NoticeResponse       = 'N'
	ParameterStatus      = 'S'
	RowDescription       = 'T'
	FunctionCallResponse = 'V'
	ReadyForQuery        = 'Z'
	NoData               = 'n'
	PortalSuspended      = 's'
	ParameterDescription = 't'
)

// Types of the messages that a client sends.
const (
	Bind         = 'B'
	Close        = 'C'
	Describe     = 'D'
	Execute      = 'E'
	FunctionCall = 'F'
	Flush        = 'H'
	Parse        = 'P'
	Query        = 'Q'
	Sync         = 'S'
	Terminate    = 'X'
	CopyDone     = 'c'
	CopyData     = 'd'
	CopyFail     = 'f'
)

// What Describe and Close refer to.
const (
	Statement = 'S'
	Portal    = 'P'
)

const headerSize = 5

// A Frame is one whole message: its type, its length and its body.
type Frame []byte

// CutFrame returns the first of the whole frames in b, or nil if there is none, and the rest.
func CutFrame(b []byte) (Frame, []byte) {
	if len(b) == 0 {
		return nil, nil
	}
	size := 1 + int(binary.BigEndian.Uint32(b[1:]))
	return b[:size:size], b[size:]
}

// AppendFrame appends a whole message.
func AppendFrame(dst []byte, kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(dst, kind), uint32(4+len(body))), body...)
}

// Sealed returns f with its length made right, after its body has grown or shrunk.
func (f Frame) Sealed() Frame {
	binary.BigEndian.PutUint32(f[1:], uint32(len(f)-1))
	return f
}

// AppendValue appends a value with its length before it. Nil is NULL.
func AppendValue(dst, value []byte) []byte {
	if value == nil {
		return binary.BigEndian.AppendUint32(dst, math.MaxUint32)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// Type returns the message's type byte.
func (f Frame) Type() byte { return f[0] }

// Body returns what follows the length.
func (f Frame) Body() []byte { return f[headerSize:] }

// Fields returns a cursor at the start of the body.
func (f Frame) Fields() Fields { return Fields{rest: f.Body()} }

// Values appends a DataRow's values to dst. They point into f, and NULL is nil.
func (f Frame) Values(dst [][]byte) [][]byte {
	fields := f.Fields()
	for range fields.Uint16() {
		dst = append(dst, fields.Value())
	}
	return dst
}

// Offset returns where in a DataRow its value at position n begins.
func (f Frame) Offset(n int) int {
	offset := headerSize + 2
	for range n {
		offset += 4 + max(int(int32(binary.BigEndian.Uint32(f[offset:]))), 0)
	}
	return offset
}

// Truncate cuts a DataRow, in place, to its first n values, which end at an Offset.
func (f Frame) Truncate(n, offset int) Frame {
	f = f[:offset].Sealed()
	binary.BigEndian.PutUint16(f[headerSize:], uint16(n))
	return f
}

// AppendRow appends a DataRow. A nil value is NULL.
func AppendRow(dst []byte, values ...[]byte) Frame {
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(AppendFrame(dst, DataRow, nil), uint16(len(values)))
	for _, value := range values {
		dst = AppendValue(dst, value)
	}
	Frame(dst[start:]).Sealed()
	return dst
}

// Fields reads the fields of a message in order. Past the end it gives zeros, and Complete says so.
type Fields struct {
	rest  []byte
	short bool
}

// FieldsOf returns a cursor over b.
func FieldsOf(b []byte) Fields { return Fields{rest: b} }

// Complete reports whether the fields read so far were all there, and nothing is left.
func (f *Fields) Complete() bool { return !f.short && len(f.rest) == 0 }

// Bytes reads n bytes.
func (f *Fields) Bytes(n int) []byte {
	if n < 0 || n > len(f.rest) {
		f.short, f.rest = true, nil
		return nil
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

// Byte reads one byte.
func (f *Fields) Byte() byte {
	if b := f.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint16 reads a 16-bit integer.
func (f *Fields) Uint16() uint16 {
	if b := f.Bytes(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

// Uint32 reads a 32-bit integer.
func (f *Fields) Uint32() uint32 {
	if b := f.Bytes(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// CString reads a string and the zero that ends it.
func (f *Fields) CString() []byte {
	b := f.Bytes(bytes.IndexByte(f.rest, 0))
	f.Byte()
	return b
}

// Value reads a value that its length precedes. NULL is nil.
func (f *Fields) Value() []byte {
	n := int32(f.Uint32())
	if n == -1 {
		return nil
	}
	return f.Bytes(int(n))
}

// RawValue is Value with the length left before it.
func (f *Fields) RawValue() []byte {
	before := f.rest
	f.Value()
	return before[:len(before)-len(f.rest)]
}
