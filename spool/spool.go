// Package spool holds gathered rows: in memory while a shared budget lasts, and on disk beyond it.
package spool

import (
	"io"
	"io/fs"
	"sort"
)

const (
	minChunk = 64
	maxChunk = 256 << 10
	// maxTail is the most that a spool buffers outside the budget. It batches writes to the file,
	// and spares a small spool from opening one when large ones have spent the budget.
	maxTail = 16 << 10
)

// A Spool is an append-only sequence of bytes. Reads may run together, but not with Write or Close.
//
// Its bytes are those of chunks, then file, then tail. Once the budget has refused a chunk,
// all later bytes go through tail, so none ever moves from one chunk to another or to the file.
type Spool struct {
	budget   *Budget
	reserved int64 // the capacity of chunks
	spilling bool

	chunks   []chunk // all full but the last
	inChunks int64
	file     file // nil until tail first overflows
	inFile   int64
	tail     []byte

	err error // once set, bytes are missing and every call fails
}

type chunk struct {
	offset int64
	data   []byte
}

// Len returns the number of bytes written.
func (s *Spool) Len() int64 { return s.inChunks + s.inFile + int64(len(s.tail)) }

// Write appends p. An error is fit for the client, and the spool is of no use after it.
func (s *Spool) Write(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	kept := s.keep(p)
	if kept == len(p) {
		return kept, nil
	}
	if err := s.spill(p[kept:]); err != nil {
		s.err = errFile(err)
		return kept, s.err
	}
	return len(p), nil
}

// keep appends to chunks as much of p as the budget allows.
func (s *Spool) keep(p []byte) (kept int) {
	for kept < len(p) && (s.inChunks < s.reserved || s.grow(len(p)-kept)) {
		last := &s.chunks[len(s.chunks)-1]
		n := min(len(p)-kept, cap(last.data)-len(last.data))
		last.data = append(last.data, p[kept:kept+n]...)
		s.inChunks += int64(n)
		kept += n
	}
	return kept
}

// grow adds a chunk that doubles the spool's capacity, up to maxChunk at a time.
func (s *Spool) grow(wanted int) bool {
	size := min(max(s.reserved, int64(wanted), minChunk), maxChunk)
	if s.spilling = s.spilling || !s.budget.take(size); s.spilling {
		return false
	}
	s.chunks = append(s.chunks, chunk{offset: s.reserved, data: make([]byte, 0, size)})
	s.reserved += size
	return true
}

func (s *Spool) spill(p []byte) error {
	if len(s.tail)+len(p) > maxTail {
		if err := s.writeFile(s.tail); err != nil {
			return err
		}
		s.tail = s.tail[:0]
	}
	if len(p) > maxTail {
		return s.writeFile(p)
	}
	s.tail = append(s.tail, p...)
	return nil
}

func (s *Spool) writeFile(p []byte) (err error) {
	if len(p) == 0 {
		return nil
	}
	if s.file == nil {
		if s.file, err = createUnlinked(); err != nil {
			return err
		}
	}
	n, err := s.file.Write(p)
	s.inFile += int64(n)
	return err
}

// ReadAt implements io.ReaderAt.
func (s *Spool) ReadAt(p []byte, offset int64) (n int, err error) {
	switch {
	case s.err != nil:
		return 0, s.err
	case offset < 0:
		return 0, fs.ErrInvalid
	}
	for n < len(p) && err == nil {
		var read int
		read, err = s.readPart(p[n:], offset+int64(n))
		n += read
	}
	return n, err
}

// readPart reads from the one chunk, file or tail that holds offset.
func (s *Spool) readPart(p []byte, offset int64) (int, error) {
	switch tailOffset := s.inChunks + s.inFile; {
	case offset < s.inChunks:
		c := s.chunks[sort.Search(len(s.chunks), func(i int) bool { return s.chunks[i].offset > offset })-1]
		return copy(p, c.data[offset-c.offset:]), nil
	case offset < tailOffset:
		p = p[:min(int64(len(p)), tailOffset-offset)]
		n, err := s.file.ReadAt(p, offset-s.inChunks)
		if n < len(p) {
			return n, errFile(err)
		}
		return n, nil
	case offset < s.Len():
		return copy(p, s.tail[offset-tailOffset:]), nil
	}
	return 0, io.EOF
}

// WriteTo writes all the bytes to w. It consumes nothing, so it can be called again.
func (s *Spool) WriteTo(w io.Writer) (written int64, err error) {
	if s.err != nil {
		return 0, s.err
	}
	for _, c := range s.chunks {
		n, err := w.Write(c.data)
		if written += int64(n); err != nil {
			return written, err
		}
	}
	if !s.spilling {
		return written, nil
	}
	n, err := io.CopyN(w, io.NewSectionReader(s, written, s.Len()-written), s.Len()-written)
	return written + n, err
}

// Close returns the spool's memory to the budget and its file to the system. It is safe to repeat.
func (s *Spool) Close() {
	s.budget.give(s.reserved)
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
	}
	*s = Spool{budget: s.budget, err: fs.ErrClosed}
}
