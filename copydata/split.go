package copydata

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// MaxRowSize bounds one row of a file that is split.
const MaxRowSize = 256 << 20

var errRowSize = sqlerr.New(pgerrcode.ProgramLimitExceeded, fmt.Sprintf("a row of COPY data is longer than %d MiB", MaxRowSize>>20),
	"Check the file's format and quoting, or load that row with INSERT.")

// A Role says what a piece of a file is.
type Role uint8

// The roles.
const (
	Data Role = iota
	Header
	// Faulty is the rest of a file that cannot be split further. A server that has read any row before it refuses it.
	Faulty
)

// A Row is a piece of a file.
type Row struct {
	// Bytes includes the line's end.
	Bytes []byte
	// Line is the number that PostgreSQL gives it: that of its last line.
	Line int64
	Role Role

	ending uint8 // the length of the line's end
	// counted is the byte that starts a new line inside CSV's quotes, in any row but a file's first.
	counted byte
	// written is one more than its length in the file, if fields were added and an error would show them.
	written int
}

func (r *Row) body() []byte { return r.Bytes[:len(r.Bytes)-int(r.ending)] }

// lines returns how many lines PostgreSQL counts in a row. In a file's first it does not yet know how lines end.
func (f *Format) lines(r *Row, first bool) int64 {
	switch {
	case f.Kind == Binary && r.Role == Header:
		return 0
	case f.Kind != CSV:
		return 1
	case first:
		return 1 + int64(bytes.Count(r.body(), []byte{'\r'}))
	}
	return 1 + int64(bytes.Count(r.body(), []byte{r.counted}))
}

// A Splitter cuts a file into rows, however the file itself is cut as it arrives.
type Splitter struct {
	format      *Format
	columns     int
	looseMarker bool
	// special is 1 for the bytes that matter in finding a line's end.
	special [256]uint8

	buf []byte
	// start is where the next row begins, and scanned how much of it is known to hold no end.
	start, scanned int
	quoted         bool
	ending         string // of every line; empty until the first has ended
	line           int64
	awaitsHeader   bool
	closed, ended  bool
}

// LooseMarker reports whether a major version of PostgreSQL lets \. end CSV too, and follow text on its line.
func LooseMarker(version int) bool { return version < 18 }

// IsMarker reports whether a row of CSV is one that a version with a LooseMarker would take for the end.
func (r *Row) IsMarker() bool { return string(r.body()) == `\.` }

// NewSplitter returns a splitter for rows of so many columns, that reads as a major version of PostgreSQL does.
func NewSplitter(f *Format, columns, version int) *Splitter {
	s := &Splitter{format: f, columns: columns, looseMarker: LooseMarker(version), awaitsHeader: f.Header || f.Kind == Binary}
	for c := range 256 {
		if c := byte(c); f.leads[c] || c == '\n' || c == '\r' || c == '\\' || f.Kind == CSV && (c == f.Quote || c == f.Escape) {
			s.special[c] = 1
		}
	}
	return s
}

// Feed takes more of the file, and invalidates the rows given so far.
func (s *Splitter) Feed(data []byte) {
	if s.ended {
		return
	}
	if s.start > 0 {
		s.buf, s.start = s.buf[:copy(s.buf, s.buf[s.start:])], 0
	}
	s.buf = append(s.buf, data...)
}

// Close says that the file has no more.
func (s *Splitter) Close() { s.closed = true }

// Buffered returns how many bytes have yet to be given as rows.
func (s *Splitter) Buffered() int { return len(s.buf) - s.start }

// Line returns the number of the last row given.
func (s *Splitter) Line() int64 { return s.line }

// Split appends the rows that are complete to rows, as far as its capacity goes.
func (s *Splitter) Split(rows []Row) ([]Row, error) {
	for len(rows) < cap(rows) && !s.ended && s.Buffered() > 0 {
		rest := s.buf[s.start:]
		found := s.find(rest)
		switch {
		case found.size > MaxRowSize, found == cut{} && len(rest) > MaxRowSize:
			return rows, errRowSize
		case found == cut{}:
			return rows, nil
		case found.faulty:
			rows = append(rows, s.fault(rest))
		case found.size > 0:
			rows = append(rows, Row{})
			s.take(&rows[len(rows)-1], rest, found)
		}
		if s.ended = found.faulty || found.last; s.ended {
			s.start = len(s.buf)
		}
	}
	return rows, nil
}

// A cut says where a row ends. The zero value says that only more data can tell.
type cut struct {
	size, ending int
	// last is true if nothing after it counts.
	last, faulty bool
}

func (s *Splitter) find(rest []byte) cut {
	switch {
	case s.format.Kind != Binary:
		return s.findLine(rest)
	case s.awaitsHeader:
		return s.findBinaryHeader(rest)
	}
	return s.findTuple(rest)
}

func (s *Splitter) take(row *Row, rest []byte, found cut) {
	row.Bytes, row.ending, row.counted = rest[:found.size:found.size], uint8(found.ending), '\r'
	if s.ending == "\n" {
		row.counted = '\n'
	}
	if s.awaitsHeader {
		row.Role, s.awaitsHeader = Header, false
	}
	s.line += s.format.lines(row, s.line == 0)
	row.Line, s.start, s.scanned = s.line, s.start+found.size, 0
}

func (s *Splitter) fault(rest []byte) Row {
	if s.ending == "\r" && rest[0] == '\n' { // a server that has had only one row would take the two for its end
		rest = []byte(" \n")
	}
	row := Row{Bytes: rest, Line: s.line + 1, Role: Faulty}
	if s.awaitsHeader {
		row.Line = 0
	}
	return row
}

// findLine follows CopyReadLineText in PostgreSQL.
func (s *Splitter) findLine(rest []byte) cut {
	f, i := s.format, s.scanned
	for {
		if i += s.plainPrefix(rest[i:]); i == len(rest) {
			break
		}
		if !s.closed && !s.decidable(rest[i:]) {
			break
		}
		switch c := rest[i]; {
		case s.quoted && f.escapes(rest[i:]):
			i += 2
		case f.Kind == CSV && c == f.Quote:
			s.quoted = !s.quoted
			i++
		case s.quoted:
			i += f.width(rest[i:])
		case c == '\n' || c == '\r':
			return s.endLine(rest, i)
		case c != '\\' || i+1 == len(rest):
			i += f.width(rest[i:])
		case f.Kind == Text && rest[i+1] == '.':
			return cut{size: i, last: true, faulty: !s.endsMarker(rest[i+2:]) || i > 0 && !s.looseMarker}
		case f.Kind == Text:
			i += 1 + f.width(rest[i+1:])
		case i == 0 && rest[1] == '.' && s.looseMarker && s.looksLikeMarker(rest[2:]):
			return cut{last: true, faulty: !s.endsMarker(rest[2:])}
		default:
			i++
		}
	}
	if s.scanned = i; s.closed {
		return cut{size: len(rest), last: true, faulty: s.quoted}
	}
	return cut{}
}

// plainPrefix returns how many bytes at the start of b are not special. Nearly all of a file passes through here.
func (s *Splitter) plainPrefix(b []byte) int {
	special, rest := &s.special, b
	for len(rest) >= 8 && special[rest[0]]|special[rest[1]]|special[rest[2]]|special[rest[3]]|
		special[rest[4]]|special[rest[5]]|special[rest[6]]|special[rest[7]] == 0 {
		rest = rest[8:]
	}
	for len(rest) > 0 && special[rest[0]] == 0 {
		rest = rest[1:]
	}
	return len(b) - len(rest)
}

// decidable reports whether enough has arrived to tell what the special byte at the start of b means.
func (s *Splitter) decidable(b []byte) bool {
	switch {
	case len(b) == 1:
		return b[0] == '\n'
	case b[0] == '\\' && b[1] == '.':
		return len(b) >= len("\\.\r\n")
	}
	return len(b) > 2 || b[0] != '\\' || !s.format.leads[b[1]]
}

func (s *Splitter) endLine(rest []byte, at int) cut {
	ending := "\n"
	if rest[at] == '\r' {
		if ending = "\r"; s.ending != "\r" && at+1 < len(rest) && rest[at+1] == '\n' {
			ending = "\r\n"
		}
	}
	if s.ending == "" {
		s.ending = ending
	}
	return cut{size: at + len(ending), ending: len(ending), faulty: ending != s.ending}
}

// endsMarker reports whether what follows \. is the end of a line of this file.
func (s *Splitter) endsMarker(after []byte) bool {
	return s.looksLikeMarker(after) && bytes.HasPrefix(after, []byte(s.ending))
}

// looksLikeMarker reports whether what follows \. keeps it from being data in CSV.
func (s *Splitter) looksLikeMarker(after []byte) bool {
	ok := true
	if s.ending == "\r\n" {
		after, ok = bytes.CutPrefix(after, []byte{'\r'})
	}
	return ok && len(after) > 0 && (after[0] == '\n' || after[0] == '\r')
}

func (s *Splitter) findTuple(rest []byte) cut {
	if len(rest) < 2 || string(rest) == BinaryTrailer {
		return cut{last: s.closed}
	}
	if int(int16(binary.BigEndian.Uint16(rest))) != s.columns {
		return cut{faulty: true}
	}
	size := 2
	for range s.columns {
		if size+4 > len(rest) {
			return cut{faulty: s.closed}
		}
		length := int(int32(binary.BigEndian.Uint32(rest[size:])))
		if length < -1 {
			return cut{faulty: true}
		}
		size += 4 + max(length, 0)
	}
	return s.whole(rest, size)
}

func (s *Splitter) findBinaryHeader(rest []byte) cut {
	if len(rest) < len(BinaryHeader) {
		return cut{faulty: s.closed}
	}
	criticalFlags := binary.BigEndian.Uint16(rest[len(signature):])
	extension := int(int32(binary.BigEndian.Uint32(rest[len(signature)+4:])))
	if !bytes.HasPrefix(rest, []byte(signature)) || criticalFlags != 0 || extension < 0 {
		return cut{faulty: true}
	}
	return s.whole(rest, len(BinaryHeader)+extension)
}

func (s *Splitter) whole(rest []byte, size int) cut {
	if size > len(rest) {
		return cut{faulty: s.closed}
	}
	return cut{size: size}
}
