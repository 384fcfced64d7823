package wire

import (
	"encoding/binary"
	"errors"
	"io"
)

// ErrFrameSize reports a length that is impossible or above the reader's limit.
var ErrFrameSize = errors.New("message length is invalid or above the limit")

// A Reader splits a stream into frames. A frame stays valid until the reader next reads from the stream,
// which it does only when no whole frame is Buffered.
type Reader struct {
	source      io.Reader
	buf         []byte
	start, end  int
	size, limit int
}

// firstSize is the size of a reader's first buffer. It grows once that has been filled.
const firstSize = 512

// NewReader returns a reader that usually holds up to size bytes, and refuses frames above limit.
func NewReader(source io.Reader, size, limit int) *Reader {
	return &Reader{source: source, buf: make([]byte, min(size, firstSize)), size: size, limit: limit}
}

// SetSize changes how many bytes the reader usually holds, from its next read on.
func (r *Reader) SetSize(size int) { r.size = size }

// Next returns the next frame.
func (r *Reader) Next() (Frame, error) {
	frame, err := r.Peek()
	r.start += len(frame)
	return frame, err
}

// Peek returns the next frame and leaves it to be read again.
func (r *Reader) Peek() (Frame, error) {
	for {
		need := r.need()
		switch {
		case need < headerSize || need > r.limit:
			return nil, ErrFrameSize
		case need <= r.end-r.start:
			return r.buf[r.start : r.start+need : r.start+need], nil
		}
		r.makeRoom(need)
		n, err := r.source.Read(r.buf[r.end:])
		r.end += n
		if n == 0 && err != nil {
			return nil, err
		}
	}
}

// Buffered reports whether Next would return without waiting.
func (r *Reader) Buffered() bool { return r.need() <= r.end-r.start }

// need returns the size of the next frame, or of its header while that is incomplete.
func (r *Reader) need() int {
	if r.end-r.start < headerSize {
		return headerSize
	}
	return 1 + int(binary.BigEndian.Uint32(r.buf[r.start+1:]))
}

// makeRoom moves the unread bytes to the front. The buffer grows only as bytes arrive,
// so a length alone cannot claim memory, and it shrinks after a large frame.
func (r *Reader) makeRoom(need int) {
	unread := r.buf[r.start:r.end]
	switch {
	case r.end == len(r.buf) && len(r.buf) < r.size:
		r.buf = make([]byte, r.size)
	case len(unread) == len(r.buf):
		r.buf = make([]byte, min(need, 4*len(r.buf)))
	case need <= r.size && len(r.buf) > r.size:
		r.buf = make([]byte, r.size)
	case r.start == 0:
		return
	}
	r.start, r.end = 0, copy(r.buf, unread)
}
