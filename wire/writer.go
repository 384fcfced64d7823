package wire

import (
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"
)

// flushSize is how much a Writer collects before it writes without being asked.
const flushSize = 64 << 10

// A Writer collects messages and sends them in as few writes as it can.
// Its first error sticks, and Flush returns it.
type Writer struct {
	sink  io.Writer
	buf   []byte
	start int // of the message being built
	sent  Mark
	err   error
}

// NewWriter returns a writer to sink.
func NewWriter(sink io.Writer) *Writer { return &Writer{sink: sink} }

// Write sends bytes that are already framed, or that continue a Header.
func (w *Writer) Write(p []byte) (int, error) {
	if len(w.buf)+len(p) > flushSize {
		w.send(w.buf)
		w.buf = w.buf[:0]
	}
	if len(p) > flushSize {
		w.send(p)
	} else {
		w.buf = append(w.buf, p...)
	}
	return len(p), w.err
}

// Frame sends a whole message.
func (w *Writer) Frame(f Frame) { _, _ = w.Write(f) }

// Message sends a message that pgproto3 encodes.
func (w *Writer) Message(m pgproto3.Message) {
	buf, err := m.Encode(w.buf)
	if err != nil {
		w.err = err
		return
	}
	w.buf = buf
}

// Empty sends a message that has no body.
func (w *Writer) Empty(kind byte) { w.Header(kind, 0) }

// Header starts a message whose body's size is known. Such a message needs no End, and may be streamed.
func (w *Writer) Header(kind byte, size int) *Writer { return w.Byte(kind).Uint32(uint32(size + 4)) }

// Begin starts a message that End completes.
func (w *Writer) Begin(kind byte) *Writer {
	w.start = len(w.buf)
	return w.Header(kind, 0)
}

// End fills in the length of the message that Begin started.
func (w *Writer) End() {
	binary.BigEndian.PutUint32(w.buf[w.start+1:], uint32(len(w.buf)-w.start-1))
}

// Byte appends one byte.
func (w *Writer) Byte(b byte) *Writer {
	w.buf = append(w.buf, b)
	return w
}

// Uint16 appends a 16-bit integer.
func (w *Writer) Uint16(n uint16) *Writer {
	w.buf = binary.BigEndian.AppendUint16(w.buf, n)
	return w
}

// Uint32 appends a 32-bit integer.
func (w *Writer) Uint32(n uint32) *Writer {
	w.buf = binary.BigEndian.AppendUint32(w.buf, n)
	return w
}

// Text appends a string and the zero that ends it.
func (w *Writer) Text(s []byte) *Writer {
	w.buf = append(append(w.buf, s...), 0)
	return w
}

// CString is Text for a Go string.
func (w *Writer) CString(s string) *Writer {
	w.buf = append(append(w.buf, s...), 0)
	return w
}

// A Mark is a place in all that a Writer has been given.
type Mark int64

// Mark returns the place of the next message.
func (w *Writer) Mark() Mark { return w.sent + Mark(len(w.buf)) }

// Retract drops all that was written since a mark, unless some of it has been sent. It reports whether it could.
func (w *Writer) Retract(mark Mark) bool {
	if mark < w.sent || mark > w.Mark() {
		return false
	}
	w.buf = w.buf[:mark-w.sent]
	return true
}

// Err returns the first error in sending.
func (w *Writer) Err() error { return w.err }

// Flush sends all that is collected. It lets go of a large buffer, so that idle connections stay small.
func (w *Writer) Flush() error {
	w.send(w.buf)
	w.buf = w.buf[:0]
	if cap(w.buf) > flushSize/8 {
		w.buf = nil
	}
	return w.err
}

func (w *Writer) send(p []byte) {
	w.sent += Mark(len(p))
	if w.err == nil && len(p) > 0 {
		_, w.err = w.sink.Write(p)
	}
}
